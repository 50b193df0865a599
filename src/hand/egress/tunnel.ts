import { once } from "node:events";
import type { Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { TLSSocket } from "node:tls";
import { targetOf } from "../../net/destination.ts";
import { limits } from "../../protocol/limits.ts";
import { ownAuthority } from "./certificates.ts";
import { type Border, Passage, refusalOf } from "./passage.ts";
import { type Route, tunnelRoute } from "./routes.ts";
import { blockOf, credentialsFor, objectionTo, outlastsNarrowing, repositoriesAt, type Terms } from "./terms.ts";

/** Serves the requests that come on a connection, which are all for one origin. */
type Serve = (inner: Socket, origin: string, route: Route) => void;

const established = "HTTP/1.1 200 Connection established\r\n\r\n";
const tlsHandshake = 0x16;

/** Answers a CONNECT. */
export async function tunnel(border: Border, authority: string, client: Socket, serve: Serve): Promise<void> {
  const refuse = (error: unknown) => {
    const { status, body } = refusalOf(error);
    client.resume().end(`HTTP/1.1 ${status} Refused\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  };
  client.setTimeout(limits.egressIdleMs).on("timeout", () => client.destroy());
  const url = URL.parse(`http://${authority}`);
  if (!url) return refuse(new Error("CONNECT takes a host and a port"));
  const passage = new Passage(border, "CONNECT", targetOf(url));
  client.once("close", () => passage.end());

  const { host } = passage.target;
  const leadsToRepository = (terms: Terms) => repositoriesAt(terms, passage.target).length > 0;
  passage.objection = (terms) => (leadsToRepository(terms) ? blockOf : objectionTo)(terms, host);
  let server: Socket | undefined;
  try {
    passage.check();
    if (!mustLookInside(passage)) server = await passage.connect();
  } catch (error) {
    return refuse(passage.fail(error));
  }

  client.write(established);
  const close = () => [client, server].forEach((socket) => socket?.destroy());
  passage.signal.addEventListener("abort", close);
  const connect = () => {
    // What the proxy cannot read, it cannot keep to one repository.
    passage.objection = (terms) => objectionTo(terms, host);
    return passage.connect();
  };
  try {
    if (server) return await pass(passage, client, server);
    const spoken = firstChunk(client, passage.signal);
    // In some protocols the server speaks first.
    if (!(await Promise.race([spoken, setTimeout(limits.tunnelSilenceMs)])) && !objectionTo(passage.terms, host))
      server = await passage.connect();
    const first = await Promise.race([spoken, ...(server ? [firstChunk(server, passage.signal).then(() => {})] : [])]);
    const isSecure = first?.[0] === tlsHandshake;
    if (!isSecure && !(first && looksLikeHttp(first))) return await pass(passage, client, (server ??= await connect()));
    server?.destroy();
    const inner = isSecure ? await terminate(passage, client) : client;
    serve(
      inner,
      `${isSecure ? "https" : "http"}://${url.hostname}:${passage.target.port}`,
      tunnelRoute(passage, isSecure),
    );
  } catch (error) {
    passage.fail(error);
  }
}

function mustLookInside({ terms, target, source }: Passage): boolean {
  // Its own first reply would narrow egress and shut it, in the middle of the handshake. A request can be let finish.
  const wouldShutItself = terms.isGuarded && source().length > 0 && !outlastsNarrowing(terms, target.host);
  const lent = [...credentialsFor(terms, target.host), ...repositoriesAt(terms, target)];
  return !!terms.rules.inspect || lent.length > 0 || wouldShutItself;
}

/** Leaves it to be read again. Null if the other side has ended without a word. */
async function firstChunk(socket: Socket, signal: AbortSignal): Promise<Buffer | null> {
  await once(socket, "readable", { signal }).catch(() => {});
  const chunk = socket.read() as Buffer | null;
  if (chunk) socket.unshift(chunk);
  return chunk;
}

function looksLikeHttp(first: Buffer): boolean {
  return /^\s*[A-Z]*( |$)/.test(first.toString("latin1", 0, 32));
}

/** Passes bytes both ways, unread. */
async function pass(passage: Passage, client: Socket, server: Socket): Promise<void> {
  passage.objection = (terms) => objectionTo(terms, passage.target.host);
  const read = (socket: Socket) => socket.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
  // A connection that either side drops is no failure of the proxy's.
  await Promise.all([
    pipeline(passage.outward(read(client)), server),
    pipeline(passage.inward(read(server)), client),
  ]).catch(() => {});
  passage.end();
}

/** Stands in for the server. The name is the one that was checked, whatever the client's handshake asks for. */
async function terminate(passage: Passage, client: Socket): Promise<Socket> {
  const { host } = passage.target;
  const secureContext = await (await ownAuthority()).contextFor(host);
  passage.signal.throwIfAborted();
  client.setTimeout(0);
  const inner = new TLSSocket(client, { isServer: true, secureContext, ALPNProtocols: ["http/1.1"] });
  inner.on("error", ({ code = "" }: NodeJS.ErrnoException) => {
    if (/UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN/.test(code))
      passage.cut(`a program did not accept the proxy's certificate for ${host}. It must trust $SSL_CERT_FILE`);
  });
  return inner.once("close", () => passage.end());
}

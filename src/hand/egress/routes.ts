import { Agent, type RequestOptions } from "node:http";
import { isIP, type Socket } from "node:net";
import { connect, createSecureContext, type SecureContext } from "node:tls";
import { trustedCertificates } from "./certificates.ts";
import { connecting, dial, proxyHeaders } from "./dial.ts";
import type { Passage } from "./passage.ts";

/** How a request gets to its server. */
export type Route = (
  passage: Passage,
  url: URL,
) => Promise<Omit<RequestOptions, "headers"> & { headers?: Record<string, string> }>;

/** For a request that names its whole address. Each has a connection of its own. */
export const plainRoute: Route = async (passage, url) => {
  const destination = await passage.destination(false);
  const socket = await dial(destination, passage.target);
  if (passage.signal.aborted) socket.destroy();
  passage.signal.addEventListener("abort", () => socket.destroy());
  const path = `${url.pathname}${url.search}`;
  return destination.type === "direct"
    ? { createConnection: () => socket, path }
    : { createConnection: () => socket, path: `${url.origin}${path}`, headers: proxyHeaders(destination.url) };
};

/** For the requests inside one tunnel, which share a connection for as long as the server keeps it. */
export function tunnelRoute(tunnel: Passage, isSecure: boolean): Route {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  const open = async () => {
    const socket = await tunnel.connect();
    // One that the server has ended must leave the pool.
    socket.allowHalfOpen = false;
    return isSecure ? secured(socket, tunnel.target.host) : socket;
  };
  agent.createConnection = (_options, done) => {
    const finish = done as (error: unknown, socket?: Socket) => void;
    open().then((socket) => finish(null, tunnel.signal.aborted ? socket.destroy() : socket), finish);
    return undefined;
  };
  tunnel.signal.addEventListener("abort", () => agent.destroy());
  return async (_passage, url) => ({ agent, path: `${url.pathname}${url.search}` });
}

let secureContext: SecureContext | undefined;

/** Resolves only once the server has proved that it is `host`. */
async function secured(socket: Socket, host: string): Promise<Socket> {
  secureContext ??= createSecureContext({ ca: trustedCertificates() });
  const servername = isIP(host) ? undefined : host;
  const secure = connect({ socket, host, servername, secureContext, ALPNProtocols: ["http/1.1"] });
  secure.on("error", () => {});
  try {
    await connecting(secure, "secureConnect");
    return secure;
  } catch (error) {
    secure.destroy();
    throw error;
  }
}

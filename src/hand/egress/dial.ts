import { type EventEmitter, once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { type Destination, onlyTo, type Target, targetOf } from "../../net/destination.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";

/** Waits for one step of connecting. */
export async function connecting(emitter: EventEmitter, event: string): Promise<unknown[]> {
  const signal = timeoutSignal(limits.egressConnectMs);
  return once(emitter, event, { signal }).catch((error: unknown) => {
    throw signal.aborted ? new Error(`no answer in ${limits.egressConnectMs / 1000} s`) : error;
  });
}

/** A connection to the target itself, or to the company's proxy. */
export async function dial(destination: Destination, { port }: Target): Promise<Socket> {
  const socket = destination.type === "direct" ? toAny(destination.addresses, port) : toProxy(destination.url);
  // Whoever uses the socket hears of its end through `close`.
  socket.on("error", () => {}).setNoDelay();
  await connecting(socket, "connect").catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

function toAny(addresses: readonly string[], port: number): Socket {
  return connect({ host: "vetted", port, allowHalfOpen: true, ...onlyTo(addresses) });
}

function toProxy(url: URL): Socket {
  const { host, port } = targetOf(url);
  return url.protocol === "https:"
    ? connectTls({ host, port, servername: isIP(host) ? undefined : host })
    : connect({ host, port });
}

export function proxyHeaders({ username, password }: URL): Record<string, string> {
  const credentials = `${decodeURIComponent(username)}:${decodeURIComponent(password)}`;
  return username ? { "proxy-authorization": `Basic ${Buffer.from(credentials).toString("base64")}` } : {};
}

/** Asks the company's proxy, on `socket`, for a tunnel. */
export async function tunnelThrough(socket: Socket, proxy: URL, { host, port }: Target): Promise<void> {
  const path = `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
  const asking = request({
    createConnection: () => socket,
    method: "CONNECT",
    path,
    headers: { host: path, ...proxyHeaders(proxy) },
  }).end();
  asking.on("error", () => {});
  const [reply, , early] = (await connecting(asking, "connect")) as [IncomingMessage, Socket, Buffer];
  if (reply.statusCode !== 200) throw new Error(`the company's proxy answered ${reply.statusCode}`);
  socket.unshift(early);
}

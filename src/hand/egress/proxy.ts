import { createServer, type IncomingHttpHeaders, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import { type Destination, destinationOf, type Target, targetOf } from "../../net/destination.ts";
import { matchesHost, type Network, Refused } from "../../net/guard.ts";
import type { EgressRecord, EgressRules } from "../../protocol/egress.ts";
import { codeOf, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { dial, proxyHeaders, tunnelThrough } from "./dial.ts";

type Exchange = { -readonly [Key in keyof EgressRecord]: EgressRecord[Key] };

interface Opened {
  readonly socket: Socket;
  readonly destination: Destination;
  /** Counts a chunk against the cap, and cuts the connection once that is passed. */
  readonly count: (chunk: Buffer) => void;
}

const hopByHop = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade)$/;

/** A sandbox's one way out. Its caps count from one `report` to the next, which is from one call's end to the next's. */
export class EgressProxy {
  rules: EgressRules;
  readonly #network: Network;
  readonly #http = createServer((incoming, response) => void this.#forward(incoming, response));
  #exchanges: Exchange[] = [];
  /** All that have moved bytes since the last report, which may have held them already. */
  readonly #continued = new Set<Exchange>();
  readonly #outward = new Map<Socket, string>();
  #bytes = 0;
  #connections = 0;

  constructor(rules: EgressRules, network: Network) {
    this.rules = rules;
    this.#network = network;
    this.#http.on(
      "connect",
      (incoming: IncomingMessage, client: Socket, early: Buffer) => void this.#tunnel(incoming, client, early),
    );
  }

  readonly accept = (client: Socket): void => {
    client.on("error", () => {}).setTimeout(limits.egressIdleMs, () => client.destroy());
    if (this.#connections >= limits.egressConnectionsMax) return void client.destroy();
    this.#connections++;
    client.on("close", () => this.#connections--);
    this.#http.emit("connection", client);
  };

  block(hosts: string[]): void {
    this.rules = { ...this.rules, blocked_hosts: hosts };
    for (const [socket, host] of this.#outward) if (this.#isBlocked(host)) socket.destroy(new Error("blocked"));
  }

  close(): void {
    this.rules = { ...this.rules, allowed_hosts: [] };
    for (const socket of this.#outward.keys()) socket.destroy(new Error("closed"));
  }

  #isBlocked(host: string): boolean {
    return !!this.rules.blocked_hosts?.some((pattern) => matchesHost(pattern, host));
  }

  /** The requests since the last report. */
  report(): EgressRecord[] {
    const exchanges = [...new Set([...this.#exchanges, ...this.#continued])];
    const records = exchanges.map((exchange) => ({ ...exchange }));
    for (const exchange of exchanges) exchange.bytes = 0;
    this.#exchanges = [];
    this.#continued.clear();
    this.#bytes = 0;
    return records;
  }

  /** Applies the rules and connects. If either fails, the record says why, and so does the error. */
  async #open(method: string, target: Target, client: Socket): Promise<Opened> {
    const { rules } = this;
    const exchange: Exchange = { method, host: clip(target.host, 255), port: target.port, bytes: 0 };
    // The first request past the cap is recorded, and stands for all after it.
    if (this.#exchanges.length <= rules.requests_max) this.#exchanges.push(exchange);
    const overBytes = `this call has moved its ${rules.bytes_max} bytes`;
    let socket: Socket | undefined;
    try {
      if (this.#exchanges.length > rules.requests_max)
        throw new Refused(`this call has made its ${rules.requests_max} requests`);
      if (this.#bytes > rules.bytes_max) throw new Refused(overBytes);
      if (this.#isBlocked(target.host)) throw new Refused(`an operator has blocked ${exchange.host}`);
      const destination = await destinationOf(target, method === "CONNECT", rules, this.#network);
      const opened = await dial(destination, target);
      socket = opened;
      this.#outward.set(opened, target.host);
      opened.once("close", () => this.#outward.delete(opened));
      if (method === "CONNECT" && destination.type === "proxy") await tunnelThrough(opened, destination.url, target);
      if (client.destroyed) throw new Error("the client hung up");
      const count = ({ length }: Buffer) => {
        exchange.bytes += length;
        this.#continued.add(exchange);
        this.#bytes += length;
        if (this.#bytes <= this.rules.bytes_max) return;
        exchange.failure = overBytes;
        client.destroy();
      };
      const drop = () => opened.destroy();
      client.once("close", drop);
      opened.once("close", () => client.off("close", drop));
      return { socket: opened, destination, count };
    } catch (error) {
      socket?.destroy();
      const code = codeOf(error);
      // A system error's own text could name the company's proxy.
      exchange.failure =
        error instanceof Refused
          ? error.message
          : `${exchange.host} could not be reached (${typeof code === "string" ? code : messageOf(error)})`;
      throw error instanceof Refused ? error : new Error(exchange.failure);
    }
  }

  async #tunnel(incoming: IncomingMessage, client: Socket, early: Buffer): Promise<void> {
    try {
      const { socket, count } = await this.#open("CONNECT", targetOf(new URL(`http://${incoming.url}`)), client);
      client.write("HTTP/1.1 200 Connection established\r\n\r\n");
      client.unshift(early);
      const fail = (error: Error | null) => error && client.destroy();
      pipeline(client.on("data", count), socket, fail);
      pipeline(socket.on("data", count), client, fail);
    } catch (error) {
      const { status, body } = refusal(error);
      client.end(`HTTP/1.1 ${status} Refused\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
    }
  }

  async #forward(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const fail = (error: unknown) => {
      const { status, body } = refusal(error);
      if (response.headersSent) response.destroy();
      else response.writeHead(status, { connection: "close" }).end(body);
    };
    try {
      const url = URL.parse(incoming.url ?? "");
      if (url?.protocol !== "http:") throw new Refused("the proxy takes a full http address, or CONNECT");
      const { method = "GET" } = incoming;
      const { socket, destination, count } = await this.#open(method, targetOf(url), incoming.socket);
      const isDirect = destination.type === "direct";
      // The name that was checked is the one that the server is asked for, whatever the client's own header says.
      const headers = {
        ...endToEnd(incoming.headers),
        host: url.host,
        ...(isDirect ? {} : proxyHeaders(destination.url)),
      };
      const path = `${isDirect ? "" : url.origin}${url.pathname}${url.search}`;
      const outgoing = request({ createConnection: () => socket, method, path, headers }).on("error", fail);
      outgoing.on("response", (reply) => {
        try {
          response.writeHead(reply.statusCode ?? 502, endToEnd({ ...reply.headers, "transfer-encoding": undefined }));
          pipeline(reply.on("data", count), response, () => socket.destroy());
        } catch (error) {
          // Node reads some replies that it will not write, such as one with the status 099.
          socket.destroy();
          fail(error);
        }
      });
      incoming.on("data", count).pipe(outgoing);
    } catch (error) {
      fail(error);
    }
  }
}

function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).filter(([name, value]) => value !== undefined && !hopByHop.test(name)),
  );
}

function refusal(error: unknown) {
  return { status: error instanceof Refused ? 403 : 502, body: `Drover's proxy: ${messageOf(error)}.\n` };
}

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { type Network, Refused } from "../../net/guard.ts";
import type { EgressRecord } from "../../protocol/egress.ts";
import { limits } from "../../protocol/limits.ts";
import type { Trust } from "../trust.ts";
import { operatorCertificates } from "./certificates.ts";
import { Ledger } from "./ledger.ts";
import { Loans } from "./loans.ts";
import type { Border } from "./passage.ts";
import { refuse, relay } from "./relay.ts";
import { plainRoute, type Route } from "./routes.ts";
import { blockOf, mayInspect } from "./terms.ts";
import { tunnel } from "./tunnel.ts";

/** A sandbox's one way out. */
export class EgressProxy {
  readonly loans: Loans;
  readonly #border: Border;
  readonly #http = createServer({ keepAliveTimeout: limits.egressIdleMs }).setTimeout(limits.egressIdleMs);
  /** The tunnels that it looks inside. */
  readonly #inspected = new WeakMap<Socket, { origin: string; route: Route }>();
  #connections = 0;

  constructor(trust: Trust, network: Network) {
    this.loans = new Loans(trust);
    this.#border = { loans: this.loans, trust, ledger: new Ledger(), network, open: new Set(), readAheadBytes: 0 };
    this.#http.on("request", (incoming, response) => this.#request(incoming, response));
    this.#http.on("connect", (incoming: IncomingMessage, client: Socket, early: Buffer) => {
      if (this.#inspected.has(client)) return void client.destroy();
      client.unshift(early);
      void tunnel(this.#border, incoming.url ?? "", client, (inner, origin, route) => {
        this.#inspected.set(inner, { origin, route });
        this.#http.emit("connection", inner);
        inner.resume();
      });
    });
  }

  /** Whether programs could be shown a certificate that their own system does not trust. */
  get needsCertificates(): boolean {
    return mayInspect(this.loans.terms) || operatorCertificates().length > 0;
  }

  readonly accept = (client: Socket): void => {
    client.on("error", () => {});
    if (this.#connections >= limits.egressConnectionsMax) return void client.destroy();
    this.#connections++;
    client.on("close", () => this.#connections--);
    this.#http.emit("connection", client);
  };

  block(hosts: string[]): void {
    this.loans.block(hosts);
    const { terms } = this.loans;
    for (const passage of this.#border.open) {
      const block = blockOf(terms, passage.target.host);
      if (block) passage.cut(block);
    }
  }

  /** Cuts every connection, and allows no new one until the next call. */
  close(): void {
    this.loans.close();
    for (const passage of this.#border.open) passage.cut("the sandbox was stopped");
  }

  /** The requests since the last report. */
  report(): EgressRecord[] {
    return this.#border.ledger.report();
  }

  #request(incoming: IncomingMessage, response: ServerResponse): void {
    const { url: asked = "", socket } = incoming;
    const inside = this.#inspected.get(socket);
    // In a tunnel, nothing that the client says can name another host than the one that was checked.
    const url = URL.parse(inside ? `${inside.origin}${asked}` : asked);
    if (url && (inside ? asked.startsWith("/") : url.protocol === "http:"))
      return void relay(this.#border, { incoming, response, url, route: inside?.route ?? plainRoute });
    const takes = inside ? "a path inside a tunnel" : "a full http address, or CONNECT";
    refuse(response, new Refused(`the proxy takes ${takes}`));
  }
}

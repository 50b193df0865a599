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
  /** For requests that name no thread. */
  readonly #border: Border;
  /** By label. */
  readonly #ofThreads = new Map<string, Border>();
  readonly #http = createServer({ keepAliveTimeout: limits.egressIdleMs }).setTimeout(limits.egressIdleMs);
  /** The tunnels that it looks inside. */
  readonly #inspected = new WeakMap<Socket, { origin: string; route: Route; border: Border }>();
  #connections = 0;

  constructor(trust: Trust, network: Network) {
    this.loans = new Loans(trust);
    const buffers = { readAheadBytes: 0 };
    this.#border = { loans: this.loans, trust, ledger: new Ledger(), network, open: new Set(), buffers };
    this.#http.on("request", (incoming, response) => this.#request(incoming, response));
    this.#http.on("connect", (incoming: IncomingMessage, client: Socket, early: Buffer) => {
      if (this.#inspected.has(client)) return void client.destroy();
      client.unshift(early);
      const border = this.#borderOf(incoming);
      void tunnel(border, incoming.url ?? "", client, (inner, origin, route) => {
        this.#inspected.set(inner, { origin, route, border });
        this.#http.emit("connection", inner);
        inner.resume();
      });
    });
  }

  /** Whether programs could be shown a certificate that their own system does not trust. */
  get needsCertificates(): boolean {
    return mayInspect(this.loans.termsFor()) || operatorCertificates().length > 0;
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
    const terms = this.loans.termsFor();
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

  /** The requests since the last report, but for those that another thread's running call will answer for. */
  report(label: string): EgressRecord[] {
    const due = [...this.#ofThreads].flatMap(([other, border]) =>
      other === label || !this.loans.isCalling(other) ? border : [],
    );
    return [this.#border, ...due].flatMap(({ ledger }) => ledger.report());
  }

  /** A thread's commands give its label as the name of the proxy's user. */
  #borderOf({ headers }: IncomingMessage): Border {
    const [, encoded = ""] = /^basic (.+)/i.exec(headers["proxy-authorization"] ?? "") ?? [];
    const [label = ""] = Buffer.from(encoded, "base64").toString().split(":");
    if (!this.loans.knows(label)) return this.#border;
    const border = this.#ofThreads.get(label) ?? { ...this.#border, label, ledger: new Ledger() };
    this.#ofThreads.set(label, border);
    return border;
  }

  #request(incoming: IncomingMessage, response: ServerResponse): void {
    const { url: asked = "", socket } = incoming;
    const inside = this.#inspected.get(socket);
    // In a tunnel, nothing that the client says can name another host than the one that was checked.
    const url = URL.parse(inside ? `${inside.origin}${asked}` : asked);
    const { border, route } = inside ?? { border: this.#borderOf(incoming), route: plainRoute };
    if (url && (inside ? asked.startsWith("/") : url.protocol === "http:"))
      return void relay(border, { incoming, response, url, route });
    const takes = inside ? "a path inside a tunnel" : "a full http address, or CONNECT";
    refuse(response, new Refused(`the proxy takes ${takes}`));
  }
}

import type { Socket } from "node:net";
import { type Destination, destinationOf, type Target } from "../../net/destination.ts";
import { type Network, Refused } from "../../net/guard.ts";
import { codeOf, messageOf } from "../../protocol/errors.ts";
import type { Mark } from "../../protocol/trust.ts";
import type { Trust } from "../trust.ts";
import { dial, tunnelThrough } from "./dial.ts";
import type { Ledger, Line } from "./ledger.ts";
import type { Loans } from "./loans.ts";
import { objectionTo, type Terms } from "./terms.ts";

/** What a sandbox's passages share. Each thread's have a `label` and a `ledger` of their own. */
export interface Border {
  readonly label?: string;
  readonly loans: Loans;
  readonly trust: Trust;
  readonly ledger: Ledger;
  readonly network: Network;
  readonly open: Set<Passage>;
  /** How much of their requests' bodies they have in memory. */
  readonly buffers: { readAheadBytes: number };
}

/** One request or tunnel. Every chunk passes here, so the rules apply as they stand then, and not as they stood at its start. */
export class Passage {
  readonly border: Border;
  readonly target: Target;
  /** Why it can send no more, if that is so. */
  objection = (terms: Terms) => objectionTo(terms, this.target.host);
  /** The marks of what comes back. */
  source = (): Mark[] => this.border.trust.marksFrom("host", this.target.host);
  readonly #line: Line;
  readonly #over = new AbortController();

  constructor(border: Border, method: string, target: Target) {
    this.border = border;
    this.target = target;
    this.#line = border.ledger.open(method, target, this.terms.rules);
    border.open.add(this);
    if (this.#line.failure) this.cut(this.#line.failure);
  }

  get terms(): Terms {
    return this.border.loans.termsFor(this.border.label);
  }

  /** Aborted once it is over, for whatever reason. */
  get signal(): AbortSignal {
    return this.#over.signal;
  }

  /** Throws unless it may send. */
  check(): void {
    const objection = this.objection(this.terms);
    if (objection) this.cut(objection);
    this.signal.throwIfAborted();
  }

  /** The check comes first, so a name that may not be reached is not even looked up. */
  async destination(isTunnel: boolean): Promise<Destination> {
    this.check();
    return destinationOf(this.target, isTunnel, this.terms.rules, this.border.network);
  }

  /** A connection that leads to the target, through the company's proxy if there is one. */
  async connect(): Promise<Socket> {
    const destination = await this.destination(true);
    const socket = await dial(destination, this.target);
    try {
      if (destination.type === "proxy") await tunnelThrough(socket, destination.url, this.target);
      this.signal.throwIfAborted();
      return socket;
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  carries(credentials: readonly string[]): void {
    if (credentials.length > 0) this.#line.credentials = [...credentials];
  }

  async *outward(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      this.check();
      yield this.#counted(chunk);
    }
  }

  async *inward(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      this.mark();
      yield this.#counted(chunk);
    }
  }

  /** Before anything of the other side's is delivered. */
  mark(): void {
    this.border.trust.raise(this.source());
  }

  cut(reason: string): void {
    this.fail(new Refused(reason));
  }

  /** Ends it, and returns what the client may be told. The first cause is the one that stands. */
  fail(error: unknown): unknown {
    if (this.signal.aborted) return this.signal.reason;
    const code = codeOf(error);
    // A system error's own text could name the company's proxy, or quote the other side's certificate.
    const cause = typeof code === "string" ? code : messageOf(error);
    const told = error instanceof Refused ? error : new Error(`${this.#line.host} could not be reached (${cause})`);
    this.border.ledger.fail(this.#line, told.message);
    this.end(told);
    return told;
  }

  end(reason: Error = hungUp): void {
    this.border.open.delete(this);
    this.#over.abort(reason);
  }

  #counted(chunk: Buffer): Buffer {
    const problem = this.border.ledger.count(this.#line, chunk.length, this.terms.rules);
    if (problem) this.cut(problem);
    this.signal.throwIfAborted();
    return chunk;
  }
}

const hungUp = new Error("the client hung up");

export function refusalOf(error: unknown) {
  return { status: error instanceof Refused ? 403 : 502, body: `Drover's proxy: ${messageOf(error)}.\n` };
}

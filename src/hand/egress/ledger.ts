import type { Target } from "../../net/destination.ts";
import type { EgressRecord } from "../../protocol/egress.ts";
import { clip } from "../../protocol/text.ts";
import type { Rules } from "./terms.ts";

export type Line = { -readonly [Key in keyof EgressRecord]: EgressRecord[Key] };

/** A sandbox's requests, and its caps. They count from one `report` to the next, which is from one call's end to the next's. */
export class Ledger {
  #lines: Line[] = [];
  /** All that have had news since the last report, which may have held them already. */
  readonly #continued = new Set<Line>();
  #bytes = 0;

  /** The first request past the cap is recorded, and stands for all after it. */
  open(method: string, { host, port }: Target, rules: Rules): Line {
    const line: Line = { method, host: clip(host, 255), port, bytes: 0 };
    if (this.#lines.length <= rules.requests_max) this.#lines.push(line);
    const isOver = this.#lines.length > rules.requests_max;
    const failure = isOver ? `this call has made its ${rules.requests_max} requests` : this.#overBytes(rules);
    return failure ? Object.assign(line, { failure }) : line;
  }

  /** Returns why no more may pass, if the cap has been reached. */
  count(line: Line, bytes: number, rules: Rules): string | undefined {
    line.bytes += bytes;
    this.#continued.add(line);
    this.#bytes += bytes;
    return this.#overBytes(rules);
  }

  fail(line: Line, failure: string): void {
    if (line.failure) return;
    line.failure = failure;
    this.#continued.add(line);
  }

  report(): EgressRecord[] {
    const lines = [...new Set([...this.#lines, ...this.#continued])];
    const records = lines.map((line) => ({ ...line }));
    for (const line of lines) line.bytes = 0;
    this.#lines = [];
    this.#continued.clear();
    this.#bytes = 0;
    return records;
  }

  #overBytes({ bytes_max }: Rules): string | undefined {
    return this.#bytes > bytes_max ? `this call has moved its ${bytes_max} bytes` : undefined;
  }
}

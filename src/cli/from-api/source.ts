import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { readBounded, TooLarge } from "../../net/bounded.ts";
import type { Fetch } from "../../net/fetch.ts";
import { refusalIn } from "../../net/refusal.ts";
import { retryAfterMs } from "../../net/retry-after.ts";
import { causeOf, describeProblem, OperatorError } from "../../protocol/errors.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { clip, TextGate } from "../../protocol/text.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";

export const sourceKeyVariable = "DROVER_SOURCE_KEY";

/** The source would not give one thing, or gave nonsense for it. The import goes on with the others. */
export class Unavailable extends Error {
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

const page = z.object({ data: z.array(z.unknown()), next_page: z.string().nullish() });

function betasFor(path: string): Record<string, string> {
  if (/^\/v1\/(skills|files)/.test(path)) return {};
  return {
    "anthropic-beta": path.startsWith("/v1/memory_stores") ? "agent-memory-2026-07-22" : "managed-agents-2026-04-01",
  };
}

/** Reads a server with the compatible API. It only ever sends GET, and follows no redirect, which would take the key along. */
export class Source {
  readonly #url: string;
  readonly #key: string;
  readonly #fetch: Fetch;
  readonly #gate: TextGate;

  constructor(url: string, key: string, fetch: Fetch) {
    this.#url = url.replace(/(\/v1)?\/*$/, "");
    this.#key = key;
    this.#fetch = fetch;
    this.#gate = new TextGate([key]);
  }

  /** One page at a time. */
  async *pages(path: string, query: Record<string, string> = {}): AsyncGenerator<unknown[]> {
    const seen = new Set<string>();
    for (let cursor = {}; ; ) {
      const search = new URLSearchParams({ limit: `${limits.pageSizeMax}`, ...query, ...cursor });
      const { data, next_page } = this.read(page, jsonIn(await this.bytes(`${path}?${search.toString()}`)), "listing");
      yield data;
      if (!next_page) return;
      if (seen.has(next_page) || seen.size + 1 >= limits.importPagesMax)
        throw new Unavailable("the source's listing does not end");
      seen.add(next_page);
      cursor = { page: next_page };
    }
  }

  /** A whole listing, for one that is needed all at once. */
  async list(path: string, query?: Record<string, string>): Promise<unknown[]> {
    const all: unknown[][] = [];
    let chars = 0;
    for await (const items of this.pages(path, query)) {
      chars += JSON.stringify(items).length;
      if (chars > limits.apiReplyBytesMax)
        throw new Unavailable(`the source's listing is over ${limits.apiReplyBytesMax} bytes`);
      all.push(items);
    }
    return all.flat();
  }

  read<Value>(schema: z.ZodType<Value>, value: unknown, what: string): Value {
    const { data, error } = schema.safeParse(this.#gate.clean(value));
    if (error) throw new Unavailable(`the source's ${what} is malformed (${describeProblem(error, "reply")})`);
    return data;
  }

  async bytes(path: string): Promise<Buffer> {
    for (let attempt = 1; ; attempt++) {
      const { status, bytes, retryAfter } = await this.#get(path);
      if (status === 200) return bytes;
      if ((status === 429 || (status >= 500 && status !== 501)) && attempt < limits.importAttempts) {
        const askedMs = retryAfterMs(retryAfter, Date.now()) ?? 1000 * 2 ** (attempt - 1);
        await setTimeout(Math.min(askedMs, limits.importRequestMs));
        continue;
      }
      if (status >= 300 && status < 400)
        throw new Unavailable(`the source redirects (${status}), which is not followed`, status);
      const said = refusalIn(bytes.toString());
      const answer = `${status}${said ? `: ${clip(this.#gate.clean(said), limits.errorCharsMax)}` : ""}`;
      if (status === 401) throw new OperatorError(`${this.#url} refuses the key in ${sourceKeyVariable} (${answer}).`);
      throw new Unavailable(`the source answered ${answer}`, status);
    }
  }

  async #get(path: string) {
    const headers = { "x-api-key": this.#key, "anthropic-version": "2023-06-01", ...betasFor(path) };
    const signal = timeoutSignal(limits.importRequestMs);
    try {
      const response = await this.#fetch(this.#url + path, { headers, signal, redirect: "manual" });
      const bytes = await readBounded(response, limits.importReplyBytesMax);
      return { status: response.status, bytes, retryAfter: response.headers.get("retry-after") };
    } catch (error) {
      if (error instanceof TooLarge) throw new Unavailable(error.message);
      throw new OperatorError(
        `Cannot read ${this.#url}: ${this.#gate.clean(causeOf(error))}. It is safe to run this again.`,
      );
    }
  }
}

function jsonIn(bytes: Buffer): unknown {
  try {
    return parseBoundedJson(bytes.toString());
  } catch {
    return undefined;
  }
}

import { expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { isSummary } from "../context/support.ts";
import { Holder } from "../identity/support.ts";
import { ofType, type Rig, textOf } from "../support/rig.ts";
import type { Json, ScriptedCall } from "../support/scripted/shapes.ts";

/** Each test here is named for its row of docs/limits.md, and tries the limit itself and then one past it. */

export type Limit = keyof typeof limits;

export interface Terms {
  /** Where the limit is given in other units, or is configured. */
  readonly at?: number;
  /** One past a lower bound is one less. */
  readonly step?: number;
  readonly slow?: boolean;
}

export const slow = { slow: true };
export const costly = { tags: ["slow"], timeout: 900_000 };

/** For a limit past which something is cut or left out. `attempt` asserts what is to be seen on each side. */
export function edge(
  limit: Limit,
  what: string,
  attempt: (size: number, isPast: boolean) => Promise<unknown>,
  { at = limits[limit], step = 1, slow }: Terms = {},
): void {
  test(`${limit}: ${what}`, slow ? costly : {}, async () => {
    await attempt(at, false);
    await attempt(at + step, true);
  });
}

/** For a limit past which something is refused. `attempt` throws that refusal, or asserts that all has come through. */
export function bound(
  limit: Limit,
  what: string,
  refusal: RegExp,
  attempt: (size: number) => Promise<unknown>,
  terms?: Terms,
): void {
  edge(limit, what, (size, isPast) => (isPast ? expect(attempt(size)).rejects.toThrow(refusal) : attempt(size)), terms);
}

/**
 * `attempt` has the other side take this long, and gives what comes of it. The first try leaves a margin, as a busy machine
 * may hold any process up.
 */
export function deadline(
  limit: Limit,
  inTime: RegExp,
  late: RegExp,
  attempt: (waitMs: number) => Promise<unknown>,
): void {
  const ms = limits[limit];
  test(`${limit}: in time, and late`, { ...costly, concurrent: true }, async () => {
    const waits = [Math.max(ms - 10_000, ms / 3), ms + 10_000];
    const outcomes = await Promise.all(waits.map((waitMs) => attempt(waitMs).then(JSON.stringify, String)));
    expect(outcomes).toEqual([expect.stringMatching(inTime), expect.stringMatching(late)]);
  });
}

/** For a limit on how many there may be. `add` makes one more. */
export async function fill(count: number, refusal: RegExp, add: (index: number) => Promise<unknown>): Promise<void> {
  for (let from = 0; from < count; from += 20)
    await Promise.all(times(Math.min(20, count - from), (index) => add(from + index)));
  await expect(add(count)).rejects.toThrow(refusal);
}

export const times = <Item>(length: number, make: (index: number) => Item) =>
  Array.from({ length }, (_, index) => make(index));
export const named = (length: number, stem = "n") => times(length, (index) => `${stem}${index}`);
export const keyed = (length: number, value: unknown) => Object.fromEntries(named(length).map((key) => [key, value]));

/** Characters of four bytes and two UTF-16 units each, in an order that does not compress. */
export function astral(characters: number): string {
  let seed = 1;
  const run = times(Math.min(characters, 1024), () => String.fromCodePoint(0x20000 + (seed = (seed * 75) % 40_009)));
  return run.join("").repeat(Math.floor(characters / 1024)) + run.slice(0, characters % 1024).join("");
}

/** Characters of three bytes and one UTF-16 unit each. */
export const wide = (characters: number) => "羊".repeat(characters);

/** Text of exactly this many bytes, and a third as many characters. */
export const ofBytes = (bytes: number) => wide(Math.floor(bytes / 3)) + "x".repeat(bytes % 3);

/** Compares without printing megabytes if they differ. */
export function expectSame(actual: unknown, expected: string): void {
  const about = (text: string) => `${text.length} units, ending in ${JSON.stringify(text.slice(-200))}`;
  expect(actual === expected ? "the same" : about(String(actual)), about(expected)).toBe("the same");
}

/** One tenant's requests. A refusal is thrown as its status and message. */
export class Api {
  readonly holder: Holder;

  constructor(rig: Rig, key?: Json, tenant?: string) {
    this.holder = new Holder(rig, key, tenant);
  }

  async fetch(method: string, path: string, body?: unknown, headers = {}): Promise<Response> {
    const response = await this.holder.fetch(method, path, body, headers);
    if (response.ok) return response;
    throw new Error(`${response.status} ${((await response.json()) as Json).error.message}`);
  }

  async get(path: string): Promise<Json> {
    return (await this.fetch("GET", path)).json();
  }

  async post(path: string, body: unknown = {}, headers = {}): Promise<Json> {
    return (await this.fetch("POST", path, body, headers)).json();
  }

  async all(path: string): Promise<Json[]> {
    const items: Json[] = [];
    for (let page = ""; page !== null; ) {
      const { data, next_page } = await this.get(`${path}${path.includes("?") ? "&" : "?"}page=${page}`);
      items.push(...data);
      page = next_page;
    }
    return items;
  }

  /** The ids of this many new resources. */
  ids(count: number, path: string, bodyOf: (index: number) => unknown): Promise<string[]> {
    return Promise.all(times(count, async (index) => (await this.post(path, bodyOf(index))).id));
  }

  upload(content: string | Buffer, fields: Record<string, string> = {}): Promise<Json> {
    const form = new FormData();
    form.append("file", new File([content], "notes.txt"));
    for (const [name, value] of Object.entries(fields)) form.append(name, value);
    return this.post("/v1/files", form);
  }

  /** A tenant of its own, for a test that fills what a tenant may have. */
  async tenant(): Promise<Api> {
    const { id } = await this.post("/drover/v1/tenants", { id: `t${crypto.randomUUID().slice(0, 8)}` });
    return new Api(this.holder.rig, {}, id);
  }
}

/** Has a model make these calls, one a step, and gives their results. The turn must end as usual. */
export async function calling(
  rig: Rig,
  calls: (ScriptedCall | ScriptedCall[])[],
  options?: Parameters<Rig["session"]>[1],
) {
  const left = [...calls];
  const session = await rig.session((request) => {
    const next = isSummary(request) ? undefined : left.shift();
    return next ? { calls: [next].flat() } : { text: "done" };
  }, options);
  const events = await session.turn();
  expect(events.at(-1), JSON.stringify(ofType(events, "session.error"))).toMatchObject({
    stop_reason: { type: "end_turn" },
  });
  const ends = events.filter(({ type }) => type.endsWith("tool_result"));
  const results = ends.map(textOf);
  return { session, events, ends, results, last: results.at(-1) ?? "" };
}

/** The same, for calls that are to succeed. The first error is thrown. */
export async function succeeding(...given: Parameters<typeof calling>): ReturnType<typeof calling> {
  const outcome = await calling(...given);
  const failed = outcome.ends.find(({ is_error }) => is_error);
  if (failed) throw new Error(textOf(failed));
  return outcome;
}

import { join } from "node:path";
import { sql } from "kysely";
import { expect } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { entryFormat } from "../../src/protocol/entries.ts";
import { newEntryId } from "../../src/protocol/ids.ts";
import { limits } from "../../src/protocol/limits.ts";
import type { Database } from "../../src/store/database.ts";
import { toRows } from "../../src/store/log.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";
import { times } from "./support.ts";

/** For the tests that try the store's limits in this process. */

export const closing = <It extends { close(): Promise<void> }>(it: It) =>
  Object.assign(it, { [Symbol.asyncDispose]: () => it.close() });

export async function storeOn(database: Database = openSqlite(join(scratchFolder(), "test.sqlite"))) {
  return closing(await Store.open(database, folderBlobs(scratchFolder())));
}

/** A size, one more, and ten times as many. */
export const sizesOf = (size: number) => [size, size + 1, 10 * size];

/** A timer counts from when the event loop last read the clock, which can be a little before it was set. */
export const roughly = (ms: number) => 0.95 * ms;

/** Reads how long it has been since it was made. */
export function stopwatch(): () => number {
  const start = performance.now();
  return () => performance.now() - start;
}

/** It came again and again after `start`, and never ahead of this pace. `extra` are those that something else prompted. */
export function expectPace(moments: number[], start: number, everyMs: number, extra = 0): void {
  expect(moments.length, `how often, at ${everyMs} ms`).toBeGreaterThan(extra);
  const early = moments.slice(extra).filter((at, index) => at - start < roughly((index + 1) * everyMs));
  expect(early, `ahead of one in ${everyMs} ms`).toEqual([]);
}

/** Sessions that are due and have no turn, as after a restore. They are rows and no more. */
export async function addDue(store: Store, count: number): Promise<void> {
  const { id } = await newSession(store);
  await store.transaction(async ({ db }) => {
    const row = await db.deleteFrom("sessions").where("id", "=", id).returningAll().executeTakeFirstOrThrow();
    const rows = times(count, (n) => ({ ...row, id: `${id}${n}`, due_at: 1 }));
    while (rows.length > 0) await db.insertInto("sessions").values(rows.splice(0, 500)).execute();
  });
}

export function entryAt(seq: number, text = "x") {
  const fact = { type: "system.message", content: [{ type: "text", text }] };
  return { seq, id: newEntryId(), format: entryFormat, at: 1, thread: "t", actor: "a", source: "client", fact };
}

/** Has many sessions append in the same instant. */
export async function expectAppendsGrouped(store: Store): Promise<void> {
  const size = limits.appendGroupMax;
  const sessions = await Promise.all(times(10 * size, () => newSession(store)));
  for (const [round, count] of sizesOf(size).entries()) {
    const seq = round + 2;
    const columns = { progress: "{}", updated_at: 1, logged_seq: seq, status: "running", is_delegating: 0 } as const;
    const appendOf = async (session) => ({
      session,
      epoch: 0,
      columns,
      rows: await toRows(store, session, "", [entryAt(seq)]),
    });
    const appends = await Promise.all(sessions.slice(0, count).map(appendOf));
    let commits = 0;
    store.signals.removeAllListeners("committed").on("committed", () => commits++);
    expect(await Promise.all(appends.map((append) => store.appends.offer(append)))).not.toContain(false);
    const { rows } = await sql`select id from entries where seq = ${seq}`.execute(store.db);
    expect([commits, rows.length]).toEqual([Math.ceil(count / size), count]);
  }
}

import { setImmediate } from "node:timers/promises";
import { limits } from "../../protocol/limits.ts";
import { type Range, ranges } from "../../protocol/overview.ts";
import { storable } from "../../protocol/text.ts";
import { addTo, type Tally } from "../../session/tally.ts";
import type { Reader, Transaction } from "../store.ts";
import type { RollupRow } from "../tables/lists.ts";

/** What agents have done, summed for each step of each range. It holds no content, and names no session or user. */

export interface Counted {
  readonly at: number;
  readonly model: string;
  readonly tally: Tally;
}

export type Rollup = Counted & { readonly agent_id: string };

const keyOf = ({ step_ms, at, model }: Pick<RollupRow, "step_ms" | "at" | "model">) => `${step_ms} ${at} ${model}`;

/** It reads the sums and writes them back, so the caller holds the lock on the tenant's trail. */
export async function addToRollups(
  { db }: Transaction,
  { tenant, agent_id }: { tenant: string; agent_id: string },
  counted: readonly Counted[],
): Promise<void> {
  const sums = new Map<string, Omit<RollupRow, "tally"> & { tally: Tally }>();
  for (const { stepMs, steps } of Object.values(ranges)) {
    for (const { at: exactly, model, tally } of counted) {
      const at = exactly - (exactly % stepMs);
      const row = { tenant, step_ms: stepMs, at, agent_id, model: storable(model), expires_at: at + stepMs * steps };
      sums.set(keyOf(row), { ...row, tally: addTo(sums.get(keyOf(row))?.tally ?? {}, tally) });
    }
  }
  if (sums.size === 0) return;

  const rows = [...sums.values()];
  const stored = await db
    .selectFrom("rollups")
    .select(["step_ms", "at", "model", "tally"])
    .where((row) => row.and({ tenant, agent_id }))
    .where("step_ms", "in", [...new Set(rows.map((row) => row.step_ms))])
    .where("at", "in", [...new Set(rows.map((row) => row.at))])
    .execute();
  for (const row of stored) addTo(sums.get(keyOf(row))?.tally ?? {}, JSON.parse(row.tally) as Tally);
  await db
    .insertInto("rollups")
    .values(rows.map((row) => ({ ...row, tally: JSON.stringify(row.tally) })))
    .onConflict((conflict) =>
      conflict
        .columns(["tenant", "step_ms", "at", "agent_id", "model"])
        .doUpdateSet((row) => ({ tally: row.ref("excluded.tally") })),
    )
    .execute();
}

/** A range's rows from a time on, with a rest after each batch. */
export async function* readRollups(
  { db }: Reader,
  tenant: string,
  range: Range,
  from: number,
): AsyncGenerator<Rollup[]> {
  for (let after = { at: from, agent_id: "", model: "" }; ; await setImmediate()) {
    const { at, agent_id, model } = after;
    const rows = await db
      .selectFrom("rollups")
      .select(["at", "agent_id", "model", "tally"])
      .where((row) => row.and({ tenant, step_ms: ranges[range].stepMs }))
      .where((row) => row(row.refTuple("at", "agent_id", "model"), ">", row.tuple(at, agent_id, model)))
      .orderBy("at")
      .orderBy("agent_id")
      .orderBy("model")
      .limit(limits.rollupBatchRows)
      .execute();
    yield rows.map((row) => ({ ...row, tally: JSON.parse(row.tally) as Tally }));
    const last = rows[limits.rollupBatchRows - 1];
    if (!last) return;
    after = last;
  }
}

/** Those that have fallen out of their range. */
export async function dropOldRollups({ db }: Transaction, now: number): Promise<void> {
  await db.deleteFrom("rollups").where("expires_at", "<=", now).execute();
}

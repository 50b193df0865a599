// Looks into PostgreSQL, S3 and the hands' folders without asking Drover.
import { globSync, readFileSync, readlinkSync } from "node:fs";
import { basename, join } from "node:path";
import type pg from "pg";
import type { Cluster } from "../cluster/cluster.ts";
import type { S3 } from "../cluster/s3.ts";
import type { Row } from "./evidence.ts";

export async function readLog(database: pg.Client, s3: S3, session: string): Promise<Row[]> {
  const query = "select * from entries where session_id = $1 order by seq";
  const { rows } = await database.query<Row & { blob: string | null }>(query, [session]);
  const read = async (key: string) => (await s3.fetch(key)).text();
  return Promise.all(
    rows.map(async ({ blob, ...row }) => ({
      ...row,
      seq: Number(row.seq),
      at: Number(row.at),
      payload: blob ? await read(`${row.tenant}/sessions/${session}/${blob}`) : row.payload,
    })),
  );
}

/** The audit trail is meant to outlive sessions, and a deletion's reply is kept for a resend. Staged folders wait for their time. */
const lasting = /^(audit_|staged_folders$|idempotency_keys$)/;

/** What is left of sessions that have all been deleted. */
export async function findLeftovers(database: pg.Client, { s3, nodes }: Cluster): Promise<string[]> {
  const found: string[] = [];
  const note = (what: string, things: readonly unknown[]) =>
    things.length > 0 && found.push(`${things.length} ${what}, such as ${JSON.stringify(things[0]).slice(0, 300)}`);

  const tables = await database.query<{ schema: string; name: string }>(
    "select schemaname as schema, tablename as name from pg_tables where schemaname not in ('pg_catalog', 'information_schema')",
  );
  for (const { schema, name } of tables.rows.filter((table) => !lasting.test(table.name))) {
    const { rows } = await database.query(`select * from ${schema}."${name}" as row where row::text ~ '(sesn|sbx)_'`);
    note(`rows of ${name}`, rows);
  }

  // A checkpoint that was stored but never named waits out a grace time. It must have a row that says until when.
  const segments = await database.query<{ digest: string; previous: string | null; loose_at: string | null }>(
    "select * from segments",
  );
  const builtOn = new Set(segments.rows.map(({ previous }) => previous));
  note(
    "segments that will never be collected",
    segments.rows.filter(({ digest, loose_at }) => !loose_at && !builtOn.has(digest)),
  );
  const known = new Set(segments.rows.map(({ digest }) => digest));
  const stagedFolders = await database.query<{ folder: string }>("select folder from staged_folders");
  const isKnown = (key: string) =>
    known.has(basename(key)) || stagedFolders.rows.some(({ folder }) => key.includes(folder));
  note(
    "objects in S3",
    (await listKeys(s3)).filter((key) => /\/(sessions|trees)\//.test(key) && !isKnown(key)),
  );

  for (const hand of nodes.hands) {
    note(`sandboxes on ${hand.name}`, globSync(join(hand.data, "sandboxes", "*", "sbx_*")));
    note(`processes of ${hand.name}'s earlier lives`, orphansOf(hand.data, hand.running?.child.pid));
  }
  return found;
}

async function listKeys(s3: S3, after = ""): Promise<string[]> {
  const page = await (await s3.fetch(`?list-type=2&start-after=${encodeURIComponent(after)}`)).text();
  const keys = [...page.matchAll(/<Key>([^<]+)</g)].map(([, key = ""]) => key);
  return page.includes("<IsTruncated>true") ? [...keys, ...(await listKeys(s3, keys.at(-1)))] : keys;
}

/** Processes that work in a hand's folder, or in a sandbox there, and do not descend from the hand that now runs. */
function orphansOf(folder: string, hand: number | undefined): string[] {
  const processes = globSync("/proc/[0-9]*").flatMap((path) => {
    try {
      const parent = Number(readFileSync(`${path}/stat`, "utf8").split(") ").at(-1)?.split(" ")[1]);
      const places = readlinkSync(`${path}/cwd`) + readFileSync(`${path}/mountinfo`, "utf8");
      const command = readFileSync(`${path}/cmdline`, "utf8").replaceAll("\0", " ");
      return { pid: Number(basename(path)), parent, command, isThere: places.includes(`${folder}/`) };
    } catch {
      return [];
    }
  });
  const parents = new Map(processes.map(({ pid, parent }) => [pid, parent]));
  const descends = (pid: number | undefined): boolean => !!pid && (pid === hand || descends(parents.get(pid)));
  return processes.flatMap(({ pid, command, isThere }) => (isThere && !descends(pid) ? command : []));
}

import assert from "node:assert";
import { type Entry, entryFormat, type Fact, type FactOf } from "../../protocol/entries.ts";
import type { FileMetadata } from "../../protocol/files.ts";
import { newEntryId, newId, type SessionRef } from "../../protocol/ids.ts";
import type { Settings } from "../../protocol/settings.ts";
import { closing } from "../../session/decide-thread.ts";
import { evolve } from "../../session/evolve.ts";
import { artifactsIn, blobsOf } from "../../session/moving.ts";
import type { SessionState } from "../../session/state.ts";
import { threadOf } from "../../session/threads/tree.ts";
import { runsDropped } from "../../session/workflows/run.ts";
import { prepareCopied } from "../audit/sessions.ts";
import { chainStart } from "../chain.ts";
import { fileRowsOf } from "../files.ts";
import { blobFolderOf, readLog, toRows } from "../log.ts";
import { holdCheckpoints } from "../sandboxes/checkpoints.ts";
import { copyHolds } from "../sandboxes/trees.ts";
import type { Store, Transaction } from "../store.ts";
import { copySecrets } from "../vaults/vaults.ts";
import { insertSession, type SessionRecord } from "./sessions.ts";
import { saveSnapshot } from "./snapshots.ts";

export interface Forking {
  readonly origin: SessionRef;
  /** The origin's state at the entry that the fork goes on from. */
  readonly past: SessionState;
  readonly fork: SessionRef;
  readonly fact: FactOf<"session.forked">;
  readonly actor: string;
  readonly now: number;
}

/**
 * A fork gets a copy of the log, chained anew, and references to the same checkpoints. All that takes time is done
 * here, and what is returned only writes rows.
 */
export async function prepareFork(
  store: Store,
  forking: Forking,
): Promise<(tx: Transaction) => Promise<SessionRecord>> {
  const { origin, past, fork, actor, now } = forking;
  const copied = await Array.fromAsync(
    readLog(store, origin, { to: past.seq }),
    ({ salt: _salt, digest: _digest, hash: _hash, ...entry }) => entry,
  );
  const { settings, fileRows } = await copyFiles(store, forking, copied.flatMap(artifactsIn));
  const added: Entry[] = [];
  let state = past;
  const add = (fact: Fact, by: Pick<Entry, "actor" | "source"> & { thread?: string }) => {
    const entry = {
      seq: state.seq + 1,
      id: newEntryId(),
      format: entryFormat,
      at: Math.max(now, state.at),
      thread: state.primary,
      ...by,
      fact,
    };
    state = evolve(state, entry);
    added.push(entry);
  };
  add({ ...forking.fact, settings }, { actor, source: "client" });
  // The threads of these are archived by now. The primary thread's own run ends with its turn.
  for (const { thread, fact } of runsDropped(past))
    if (thread !== past.primary) add(fact, { thread, actor: "brain", source: "drover" });
  for (let facts = closing(threadOf(state)); facts.length > 0; facts = closing(threadOf(state)))
    for (const fact of facts) add(fact, { actor: "brain", source: "drover" });

  const rows = await toRows(store, fork, chainStart, [...copied, ...added]);
  const hash = rows.at(-1)?.hash ?? assert.fail("a log is never empty");
  const countCopied = prepareCopied(fork, copied);

  return async (tx) => {
    const session = await insertSession(tx, fork, state, rows, now);
    await countCopied(tx);
    await saveSnapshot(tx, fork, { state, hash });
    await copyHolds(tx, origin.tenant, origin.id, fork.id, past.seq);
    await holdCheckpoints(tx, fork, added, settings);
    await copySecrets(tx, origin, fork);
    for (const row of fileRows) await tx.db.insertInto("files").values(row).execute();
    return session;
  };
}

/** The fork's own copies of the origin's uploads, skills and artifacts, and of the outputs that it had by then. */
async function copyFiles(
  { db, blobs }: Store,
  { origin, past, fork, fact: { settings } }: Forking,
  artifacts: string[],
) {
  const rows = (await fileRowsOf({ db, blobs }, origin)).filter(
    ({ output_path, created_at }) => output_path === null || created_at <= past.at,
  );
  const ids = new Map(rows.map(({ id }) => [id, newId("file")]));
  const fileRows = rows.map((row) => {
    const id = ids.get(row.id) ?? row.id;
    const metadata: FileMetadata = {
      ...(JSON.parse(row.body) as FileMetadata),
      id,
      scope: { type: "session", id: fork.id },
    };
    return { ...row, id, session_id: fork.id, body: JSON.stringify(metadata) };
  });
  const files: Settings["files"] = settings.files.map(({ resource, ...rest }) => ({
    ...rest,
    resource: { ...resource, file_id: ids.get(resource.file_id) ?? resource.file_id },
  }));
  const digests = new Set([...rows.map(({ digest }) => digest), ...blobsOf(settings), ...artifacts]);
  await Promise.all(digests.values().map((digest) => blobs.copy(blobFolderOf(origin), blobFolderOf(fork), digest)));
  return { settings: { ...settings, files }, fileRows };
}

/** Outputs that were written after a point leave the list. Earlier ones come back with the sandbox's next call. */
export async function dropOutputsAfter({ db }: Transaction, { tenant, id }: SessionRef, at: number): Promise<void> {
  await db
    .deleteFrom("files")
    .where((row) => row.and({ tenant, session_id: id }))
    .where("output_path", "is not", null)
    .where("created_at", ">", at)
    .execute();
}

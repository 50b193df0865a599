import type { FactOf } from "../../protocol/entries.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { taskKeyPrefix } from "../../protocol/team.ts";
import { lineOf } from "../../session/rewind.ts";
import { enqueue, readInbox } from "../inbox.ts";
import { readLog } from "../log.ts";
import type { Reader, Transaction } from "../store.ts";
import { readRewinds } from "./replay.ts";
import type { SessionRecord } from "./sessions.ts";

/** A session's blackboard is a view of its `blackboard.set` entries, and of those still in the inbox. */

export interface BlackboardVersion extends Omit<FactOf<"blackboard.set">, "type"> {
  /** The id of its entry. */
  readonly id: string;
  readonly actor: string;
}

const afterAnyLog = 2 ** 31;

/** Every version of every key, oldest first, but for those that a rewind has undone. */
export async function readBlackboard(reader: Reader, session: SessionRef): Promise<BlackboardVersion[]> {
  // The inbox is read first, so a write that moves to the log meanwhile is seen twice and not never.
  const waiting = (await readInbox(reader, session)).map(({ change, ...item }) => ({
    ...item,
    seq: afterAnyLog + item.seq,
    fact: change,
  }));
  const logged = await Array.fromAsync(readLog(reader, session, { type: "blackboard.set" }));
  const rewinds = waiting.flatMap(({ seq, fact }) => (fact.type === "session.rewound" ? { seq, to: fact.to } : []));
  const isOnLine = lineOf([...(await readRewinds(reader, session)), ...rewinds]);
  const versions = new Map<string, BlackboardVersion>();
  for (const { id, seq, actor, fact } of [...logged, ...waiting]) {
    if (fact.type === "blackboard.set" && isOnLine(seq))
      versions.set(id, { id, actor, key: fact.key, version: fact.version, value: fact.value, marks: fact.marks });
  }
  return [...versions.values()];
}

export function findVersion(versions: readonly BlackboardVersion[], key: string, version?: number) {
  return versions.findLast((each) => each.key === key && each.version === (version ?? each.version));
}

/** The latest version of each key that has a value. */
export function presentKeys(versions: readonly BlackboardVersion[]): BlackboardVersion[] {
  return [...new Map(versions.map((each) => [each.key, each])).values()].filter(({ value }) => value !== null);
}

export interface BlackboardWrite extends Omit<BlackboardVersion, "version"> {
  readonly expected: number | undefined;
  readonly now: number;
}

/**
 * Compare-and-set, for clients and the agent alike. The caller has locked the session, which puts their writes in one
 * order. A write whose id is already there is not made again.
 */
export async function writeBlackboard(
  tx: Transaction,
  session: SessionRecord,
  write: BlackboardWrite,
): Promise<BlackboardVersion> {
  const { id, actor, key, value, expected, now } = write;
  if (key.startsWith("drover:")) throw invalid("key: those that begin with drover: are Drover's own");
  const versions = await readBlackboard(tx, session);
  const repeat = versions.find((each) => each.id === id);
  if (repeat) return repeat;

  const chars = JSON.stringify(value).length;
  if (chars > limits.blackboardValueCharsMax)
    throw invalid(`value: is over ${limits.blackboardValueCharsMax} characters`);
  // Tasks have limits of their own.
  const counted = versions.filter((each) => !each.key.startsWith(taskKeyPrefix));
  const used = counted.reduce((total, each) => total + JSON.stringify(each.value).length, chars);
  if (counted.length >= limits.blackboardWritesMax || used > limits.blackboardCharsMax)
    throw invalid("This session's blackboard is full.");
  const present = findVersion(versions, key)?.version ?? 0;
  if ((expected ?? present) !== present)
    throw new ApiError(409, `expected_version: ${key} is at version ${present}, not ${expected}.`);

  const version = present + 1;
  const marks = write.marks?.length ? write.marks : undefined;
  await enqueue(tx, session, await readInbox(tx, session), [
    { id, actor, at: now, change: { type: "blackboard.set", key, version, value, marks } },
  ]);
  return { id, actor, key, version, value, marks };
}

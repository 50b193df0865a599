import { LRUCache } from "lru-cache";
import type { Entry, FactOf } from "../../protocol/entries.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { type SessionRef, sessionKey } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { taskKeyPrefix } from "../../protocol/team.ts";
import { isLonger } from "../../protocol/text.ts";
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

/** A version without its value, which may be large. */
export interface Heading extends Omit<BlackboardVersion, "value"> {
  readonly seq: number;
  /** Of its value as JSON. */
  readonly chars: number;
  readonly isDeletion: boolean;
}

const afterAnyLog = 2 ** 31;

function headingOf({ id, seq, actor }: Pick<Entry, "id" | "seq" | "actor">, fact: FactOf<"blackboard.set">): Heading {
  const { key, version, value, marks } = fact;
  return { id, seq, actor, key, version, marks, chars: JSON.stringify(value).length, isDeletion: value === null };
}

/**
 * By session, with the hash of the last write's entry, which stands for all of the log up to there. Without this, each write
 * would read every earlier value while it holds up the commits of other sessions.
 */
const known = new LRUCache<string, { hash: string; headings: readonly Heading[] }>({
  maxSize: limits.blackboardHeadingsKept,
  sizeCalculation: ({ headings }) => headings.length,
});

async function loggedHeadings(reader: Reader, session: SessionRef): Promise<readonly Heading[]> {
  const name = sessionKey(session);
  let { hash, headings } = known.get(name) ?? { hash: "", headings: [] };
  const added: Heading[] = [];
  // The last that is known is read again, as its transaction may have been rolled back since.
  const from = headings.at(-1)?.seq;
  const [last] = from ? await Array.fromAsync(readLog(reader, session, { from, to: from })) : [];
  if (last?.hash !== hash) headings = [];
  for await (const entry of readLog(reader, session, {
    type: "blackboard.set",
    from: (headings.at(-1)?.seq ?? 0) + 1,
  })) {
    if (entry.fact.type === "blackboard.set") added.push(headingOf(entry, entry.fact));
    hash = entry.hash;
  }
  if (added.length === 0) return headings;
  headings = [...headings, ...added];
  known.set(name, { hash, headings });
  return headings;
}

/** Every version of every key, oldest first, but for those that a rewind has undone. */
export async function readBlackboard(reader: Reader, session: SessionRef): Promise<Heading[]> {
  // The inbox is read first, so a write that moves to the log meanwhile is seen twice and not never.
  const items = (await readInbox(reader, session)).map((item) => ({ ...item, seq: afterAnyLog + item.seq }));
  const logged = await loggedHeadings(reader, session);
  const rewinds = items.flatMap(({ seq, change }) => (change.type === "session.rewound" ? { seq, to: change.to } : []));
  const isOnLine = lineOf([...(await readRewinds(reader, session)), ...rewinds]);
  const waiting = items.flatMap((item) => (item.change.type === "blackboard.set" ? headingOf(item, item.change) : []));
  const isLogged = ({ id }: Heading) => logged.some((each) => each.id === id);
  return [...logged, ...waiting.filter((each) => !isLogged(each))].filter(({ seq }) => isOnLine(seq));
}

/** These versions with their values. One whose session has been deleted meanwhile is left out. */
export async function withValues(
  reader: Reader,
  session: SessionRef,
  headings: readonly Heading[],
): Promise<BlackboardVersion[]> {
  if (headings.length === 0) return [];
  const wanted = new Set(headings.map(({ id }) => id));
  const values = new Map<string, unknown>();
  for (const { id, change } of await readInbox(reader, session))
    if (change.type === "blackboard.set" && wanted.delete(id)) values.set(id, change.value);
  // From the newest that is wanted, or from the end if that was still in the inbox.
  const to = Math.min(Math.max(...headings.map(({ seq }) => seq)), afterAnyLog - 1);
  const logged = wanted.size > 0 ? readLog(reader, session, { type: "blackboard.set", order: "desc", to }) : [];
  for await (const { id, fact } of logged) {
    if (fact.type === "blackboard.set" && wanted.delete(id)) values.set(id, fact.value);
    if (wanted.size === 0) break;
  }
  return headings.flatMap(({ id, actor, key, version, marks }) =>
    values.has(id) ? { id, actor, key, version, value: values.get(id), marks } : [],
  );
}

function findHeading(headings: readonly Heading[], key: string, version?: number) {
  return headings.findLast((each) => each.key === key && each.version === (version ?? each.version));
}

/** Without `version`, the latest. */
export async function findVersion(reader: Reader, session: SessionRef, key: string, version?: number) {
  const heading = findHeading(await readBlackboard(reader, session), key, version);
  return heading && (await withValues(reader, session, [heading]))[0];
}

/** The latest version of each key that has a value. */
export function presentKeys(headings: readonly Heading[]): Heading[] {
  return [...new Map(headings.map((each) => [each.key, each])).values()].filter(({ isDeletion }) => !isDeletion);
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
  if (repeat) return { id, actor, key, version: repeat.version, value, marks: repeat.marks };

  const json = JSON.stringify(value);
  if (isLonger(json, limits.blackboardValueCharsMax))
    throw invalid(`value: is over ${limits.blackboardValueCharsMax} characters`);
  // Tasks have limits of their own.
  const counted = versions.filter((each) => !each.key.startsWith(taskKeyPrefix));
  const used = counted.reduce((total, each) => total + each.chars, json.length);
  const full = (room: string) => invalid(`This session's blackboard is full: it takes ${room} in all.`);
  if (counted.length >= limits.blackboardWritesMax) throw full(`${limits.blackboardWritesMax} writes`);
  if (used > limits.blackboardCharsMax) throw full(`${limits.blackboardCharsMax} characters`);
  const present = findHeading(versions, key)?.version ?? 0;
  if ((expected ?? present) !== present)
    throw new ApiError(409, `expected_version: ${key} is at version ${present}, not ${expected}.`);

  const version = present + 1;
  const marks = write.marks?.length ? write.marks : undefined;
  await enqueue(tx, session, await readInbox(tx, session), [
    { id, actor, at: now, change: { type: "blackboard.set", key, version, value, marks } },
  ]);
  return { id, actor, key, version, value, marks };
}

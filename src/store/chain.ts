import { digestOf } from "../blobs/blobs.ts";
import type { ChainedEntry, Entry } from "../protocol/entries.ts";
import { randomText, type SessionRef } from "../protocol/ids.ts";

/** What the first entry's hash builds on. */
export const chainStart = "";

/**
 * An entry's hash covers the hash before it, its envelope, and a salted digest of its fact. Erasing a fact with its
 * salt leaves the chain whole, and leaves nothing against which to test a guess at the content.
 */
export function link(session: SessionRef, previous: string, entry: Entry, payload: string) {
  const salt = randomText(22);
  const digest = digestOf(salt + payload);
  return { salt, digest, hash: hashOf(session, previous, entry, digest) };
}

function hashOf(session: SessionRef, previous: string, entry: Entry, digest: string): string {
  const { seq, id, format, at, thread, actor, source, fact } = entry;
  return digestOf(
    JSON.stringify([
      previous,
      session.tenant,
      session.id,
      seq,
      id,
      format,
      at,
      thread,
      actor,
      source,
      fact.type,
      digest,
    ]),
  );
}

/** The position of the first entry that was changed, or that follows a removed one. */
export function firstBreak(session: SessionRef, log: readonly ChainedEntry[]): number | undefined {
  return log.find(
    (entry, index) =>
      entry.digest !== digestOf(entry.salt + JSON.stringify(entry.fact)) ||
      entry.hash !== hashOf(session, log[index - 1]?.hash ?? chainStart, entry, entry.digest),
  )?.seq;
}

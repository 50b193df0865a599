import { digestOf } from "../blobs/blobs.ts";
import { auditFields } from "../protocol/audit.ts";
import type { ChainedEntry, Entry } from "../protocol/entries.ts";
import { randomText, type SessionRef } from "../protocol/ids.ts";
import type { EntryRow } from "./schema.ts";
import type { AuditRow } from "./tables/audit.ts";

/** What the first entry's hash builds on. */
export const chainStart = "";

/**
 * An entry's hash covers the hash before it, its envelope, and a salted digest of its fact. Erasing a fact with its
 * salt leaves the chain whole, and leaves nothing against which to test a guess at the content.
 */
export function link(session: SessionRef, previous: string, entry: Entry, payload: string) {
  const salt = randomText(22);
  const digest = digestOf(salt + payload);
  return { salt, digest, hash: entryHash(session, previous, { ...entry, type: entry.fact.type, digest }) };
}

type Envelope = Omit<Entry, "fact"> & Pick<EntryRow, "type" | "digest">;

export function entryHash(session: SessionRef, previous: string, envelope: Envelope): string {
  const { seq, id, format, at, thread, actor, source, type, digest } = envelope;
  return digestOf(
    JSON.stringify([previous, session.tenant, session.id, seq, id, format, at, thread, actor, source, type, digest]),
  );
}

export function isIntact({ salt, digest }: Pick<EntryRow, "salt" | "digest">, payload: string): boolean {
  return digest === digestOf(salt + payload);
}

/** A record holds no content, so its hash covers all of it as it is. */
export function recordHash(previous: string, row: Omit<AuditRow, "hash">): string {
  return digestOf(JSON.stringify([previous, row.tenant, ...auditFields.map((field) => row[field])]));
}

/** The position of the first entry that was changed, or that follows a removed one. */
export function firstBreak(session: SessionRef, log: readonly ChainedEntry[]): number | undefined {
  return log.find(
    (entry, index) =>
      !isIntact(entry, JSON.stringify(entry.fact)) ||
      entry.hash !== entryHash(session, log[index - 1]?.hash ?? chainStart, { ...entry, type: entry.fact.type }),
  )?.seq;
}

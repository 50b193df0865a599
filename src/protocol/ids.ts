import { randomInt } from "node:crypto";

const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

export type IdPrefix =
  | "agent"
  | "env"
  | "sesn"
  | "sthr"
  | "req"
  | "key"
  | "jrnl"
  | "xfer"
  | "hoff"
  | "sbx"
  | "img"
  | "bld"
  | "memstore"
  | "mem"
  | "memver"
  | "drm"
  | "file"
  | "sesrsc"
  | "skill"
  | "skillver"
  | "vlt"
  | "vcrd"
  | "work"
  | "blk"
  | "ers"
  | "outc"
  | "inv"
  | "inst"
  | "depl"
  | "drun"
  | "whe"
  | "whk"
  | "push";

/** Names a session. Nothing is looked up without its tenant. */
export interface SessionRef {
  readonly tenant: string;
  readonly id: string;
}

export function sessionKey({ tenant, id }: SessionRef): string {
  return `${tenant}/${id}`;
}

export const defaultTenant = "default";

/** What any id looks like. Text that does not match never reaches a query or a file name. */
export const idPattern = /^[A-Za-z0-9_-]{1,128}$/;

export function randomText(length: number): string {
  let text = "";
  while (text.length < length) text += alphabet.charAt(randomInt(alphabet.length));
  return text;
}

export function newId(prefix: IdPrefix): string {
  return `${prefix}_${randomText(24)}`;
}

/**
 * One log entry shows as several events of the API. They share the entry's id but for the last two characters, so
 * an event's id can be announced before the entry is written, and always leads back to it.
 */
export function newEntryId(): string {
  return `sevt_${randomText(22)}00`;
}

export function eventIdOf(entryId: string, slot: number): string {
  return entryId.slice(0, -2) + alphabet.charAt(slot / alphabet.length) + alphabet.charAt(slot % alphabet.length);
}

/** The id of the one entry that a call may add of its own. */
export function derivedEntryId(callId: string): string {
  return `sevt_${callId.slice(-22)}00`;
}

export function entryIdOf(eventId: string): string {
  return eventIdOf(eventId, 0);
}

/** The ids of the events that the entry of a model's reply shows as. */
export function replyEventIds(entryId: string) {
  return {
    thinking: eventIdOf(entryId, 1),
    message: eventIdOf(entryId, 2),
    call: (index: number) => eventIdOf(entryId, 3 + index),
  };
}

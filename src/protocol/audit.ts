import { z } from "zod";
import { hostPattern } from "./environment.ts";
import { idPattern } from "./ids.ts";

export const auditTypes = [
  "session.created",
  "session.forked",
  "session.controlled",
  "session.flagged",
  "session.suspended",
  "session.blocked",
  "session.anchored",
  "session.deleted",
  "entry.damaged",
  "event.received",
  "file.used",
  "call.decided",
  "call.held",
  "call.confirmed",
  "call.released",
  "call.finished",
  "host.requested",
  "interceptor.ruled",
  "access.granted",
  "access.withdrawn",
  "thread.created",
  "turn.stopped",
  "api.changed",
  "api.refused",
  "block.added",
  "block.removed",
  "erasure.requested",
  "erasure.completed",
] as const;

export type AuditType = (typeof auditTypes)[number];

export type AuditDetail = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

/** What happened, in ids, names and numbers. Nothing in it is content. */
export interface AuditFact {
  readonly type: AuditType;
  readonly call_id?: string;
  readonly tool?: string;
  readonly host?: string;
  readonly rule?: string;
  readonly outcome?: string;
  /** The id of what it is about, if that is no session or call. */
  readonly subject?: string;
  readonly detail?: AuditDetail;
}

/** The fields that a record's hash covers, in that order. */
export const auditFields = [
  "seq",
  "at",
  "type",
  "actor",
  "key_id",
  "pseudonym",
  "agent_id",
  "session_id",
  "entry",
  "entry_hash",
  "call_id",
  "tool",
  "host",
  "rule",
  "outcome",
  "subject",
  "detail",
] as const;

export interface AuditRecord {
  /** Its place in the tenant's trail, from 1, without gaps. */
  seq: number;
  at: string;
  type: AuditType;
  /** The key that did it, or `brain` or `drover`. */
  actor: string;
  /** The key that started the session. */
  key_id: string | null;
  pseudonym: string | null;
  /** Whom the pseudonym stands for, until they are erased. The hash does not cover it. */
  end_user: string | null;
  agent_id: string | null;
  session_id: string | null;
  /** The position and hash of the entry of the session's log that it was derived from. */
  entry: number | null;
  entry_hash: string | null;
  call_id: string | null;
  tool: string | null;
  host: string | null;
  rule: string | null;
  outcome: string | null;
  subject: string | null;
  detail: AuditDetail | null;
  hash: string;
}

/** The actor of what the server does by itself. */
export const ownActor = "drover";

export interface Head {
  readonly seq: number;
  readonly hash: string;
}

export function headText({ seq, hash }: Head): string {
  return `${seq}:${hash}`;
}

export const head = z
  .string()
  .regex(/^(0:|[1-9]\d{0,14}:[0-9a-f]{64})$/, "must be a head that verify gave: a position, a colon and a hash")
  .transform((text): Head => ({ seq: Number.parseInt(text, 10), hash: text.slice(text.indexOf(":") + 1) }));

export interface Break {
  /** Null if it is in the audit trail itself. */
  session_id: string | null;
  seq: number;
  problem: "changed" | "missing" | "rewritten";
}

export interface Verification {
  type: "verification";
  ok: boolean;
  break: Break | null;
  /** Null unless all is whole. */
  head: string | null;
  /** How many were found whole. */
  checked: { records: number; sessions: number; entries: number };
}

export const blockKinds = ["session", "agent", "tool", "key", "host"] as const;
export type BlockKind = (typeof blockKinds)[number];

const blockTerms = { note: z.string().max(1024).nullish(), all_tenants: z.boolean().default(false) };

/** Requests are matched by their host as a URL spells it, so any other spelling would block nothing. */
const blockedHost = hostPattern.toLowerCase().refine((pattern) => {
  const host = pattern.replace("*", "a");
  return URL.parse(`http://${host}`)?.hostname === host;
}, "must be written as in a URL: an address is four decimal numbers, with no leading zeros");

export const blockCreate = z.discriminatedUnion("kind", [
  z.strictObject({
    kind: z.enum(["session", "agent", "key"]),
    target: z.string().regex(idPattern, "is not an id"),
    ...blockTerms,
  }),
  z.strictObject({
    kind: z.literal("tool"),
    target: z.string().regex(/^[\w.*-]{1,128}$/, "must be a tool's name, in which * stands for any text"),
    ...blockTerms,
  }),
  z.strictObject({ kind: z.literal("host"), target: blockedHost, ...blockTerms }),
]);

export interface Block {
  type: "block";
  id: string;
  kind: BlockKind;
  target: string;
  all_tenants: boolean;
  note: string | null;
  created_by: string;
  created_at: string;
  /** When the hand confirmed that it had ended what it was running. */
  enforced_at: string | null;
}

export const erasedKinds = [
  "sessions",
  "deployments",
  "dreams",
  "files",
  "uploads",
  "sandboxes",
  "memory_stores",
  "memory_versions",
  "vaults",
  "credentials",
] as const;

export type Erased = Record<(typeof erasedKinds)[number], number>;

/** What may hold something of the user's, and is someone else's too. */
export type Kept = Record<"uploads" | "memories", string[]>;

/** The receipt. It names the end user only by their pseudonym. */
export interface Erasure {
  type: "erasure";
  id: string;
  status: "running" | "completed";
  pseudonym: string;
  erased: Erased;
  kept: Kept;
  created_by: string;
  created_at: string;
  completed_at: string | null;
  /** The trail's head as of its `erasure.completed` record. */
  head: string | null;
}

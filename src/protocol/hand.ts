import { z } from "zod";
import type { ToolResult } from "./content.ts";
import { type EgressRecord, egressRules } from "./egress.ts";
import { idPattern } from "./ids.ts";
import { mount } from "./sandbox.ts";
import { sandboxToolNames } from "./tools.ts";

/** The messages between a server and a hand: one JSON object a line. docs/hand-protocol.md describes them. */
export const handProtocol = 1;

export const handSocketName = "hand.sock";

const id = z.string().regex(idPattern);
const session = z.object({ tenant: id, id });
/** Any request that may start a sandbox says what to mount in it. */
const sandbox = { session, mounts: z.array(mount).default([]) };
const inMount = { ...sandbox, mount: z.string(), bytes_max: z.int() };
const path = z
  .string()
  .refine((text) => text.split("/").every((name) => !/^\.{0,2}$/.test(name)), "must stay inside its mount");
const call = { session, epoch: z.int().min(1), journal: id, call_id: id };

export const handRequest = z.discriminatedUnion("method", [
  z.object({ method: z.literal("hello"), protocol: z.int() }),
  z.object({
    method: z.literal("execute"),
    ...call,
    ...sandbox,
    egress: egressRules.nullish(),
    name: z.enum(sandboxToolNames),
    input: z.unknown(),
  }),
  z.object({ method: z.literal("cancel"), ...call }),
  z.object({ method: z.literal("release"), session, call_ids: z.array(id) }),
  z.object({ method: z.literal("destroy"), session }),
  z.object({ method: z.literal("import"), ...sandbox, transfer: id, data: z.string().nullable() }),
  z.object({ method: z.literal("export"), ...sandbox, transfer: id, chunk: z.int().min(0) }),
  z.object({ method: z.literal("versions"), session }),
  z.object({
    method: z.literal("put_files"),
    ...inMount,
    source: z.string(),
    version: z.int(),
    files: z.array(z.object({ path, data: z.string().nullable() })),
    settled: z.array(z.object({ path, digest: z.string().nullable() })),
  }),
  z.object({ method: z.literal("changes"), ...inMount }),
  z.object({ method: z.literal("goodbye") }),
]);

export type HandRequest = z.infer<typeof handRequest>;
export type HandMethod = HandRequest["method"];
export type HandRequestOf<Method extends HandMethod> = Extract<HandRequest, { method: Method }>;

export interface CallResult extends ToolResult {
  /** What the sandbox has asked of its proxy since the call before. */
  readonly egress?: EgressRecord[];
  /** The writable mounts that may have `changes`. */
  readonly changed?: string[];
}

export type CallOutcome =
  | Readonly<{ status: "finished"; result: CallResult }>
  /** Cancelled before it began. It never will. */
  | Readonly<{ status: "cancelled" }>
  /** It was started by a hand that has since died, or is on record in another journal. */
  | Readonly<{ status: "unknown" }>
  /** A newer brain has taken the session. */
  | Readonly<{ status: "stale" }>;

export interface HandResults {
  hello: { protocol: number; journal: string; pid: number };
  execute: CallOutcome;
  cancel: CallOutcome;
  release: null;
  destroy: null;
  import: null;
  /** Base64, or null after the last chunk. */
  export: { data: string | null };
  versions: Record<string, number>;
  put_files: null;
  /** A null digest is a deletion. A file that cannot be handed over has a `problem` and no `data`. */
  changes: { path: string; digest: string | null; data?: string; problem?: string }[];
  goodbye: null;
}

/** `n` pairs a reply with its request. */
export type HandReply = { n: number; result: HandResults[HandMethod] } | { n: number; error: string };

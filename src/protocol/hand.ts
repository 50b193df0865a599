import { z } from "zod";
import type { ToolResult } from "./content.ts";
import { type EgressRecord, egressRules } from "./egress.ts";
import { idPattern } from "./ids.ts";
import type { HandLoad } from "./joining.ts";
import { limits } from "./limits.ts";
import { driverName, type Enforcement, type Isolation, mount, quotas } from "./sandbox.ts";
import type { ToolDefinition } from "./tools.ts";
import { type Captured, layerNames, layers, type TreeChange, type TreeRef } from "./tree.ts";
import type { CredentialedWrite, Mark } from "./trust.ts";
import { volumeLoan } from "./volumes.ts";

/** The messages between a server and a hand: one JSON object a line. docs/hand-protocol.md describes them. */
export const handProtocol = 5;

export const handSocketName = "hand.sock";

const id = z.string().regex(idPattern);
const session = z.object({ tenant: id, id });
/** It counts as not open if the hand's copy is of another `placement`, or has been made anew since `open` gave `instance`. */
const sandbox = session.extend({ instance: id.optional(), placement: z.int().min(0).optional() });
const inMount = { sandbox, mount: z.string(), bytes_max: z.int() };
const path = z
  .string()
  .refine((text) => text.split("/").every((name) => !/^\.{0,2}$/.test(name)), "must stay inside its mount");
const call = { session, epoch: z.int().min(1), journal: id, call_id: id };
const marks = z.array(z.string()).readonly().optional();

/** How a session treats untrusted content: whether it narrows egress after it, and which sources it exempts. */
const stance = z.object({ guards: z.boolean(), trusted: z.array(z.string()).readonly() });
export type Stance = z.infer<typeof stance>;

/** What a session brings to a sandbox with each call. `marks` are its thread's. */
const lending = z.object({ egress: egressRules.nullish(), stance: stance.optional(), marks });
export type Lending = z.infer<typeof lending>;

/** How to make a sandbox. Sandboxes with the same blueprint and lower layers share a pool. */
const blueprint = z.object({
  environment_id: id,
  driver: driverName,
  mounts: z.array(mount),
  quotas,
  /** Null keeps nothing. With `compacts`, old checkpoints expire, so it pays to store anew once much is outdated. */
  checkpoints: z.object({ exclude: z.array(z.string()), compacts: z.boolean() }).nullable(),
  pool_max: z.int().min(0),
});

export type Blueprint = z.infer<typeof blueprint>;

/** A layer comes as a tar archive. A baseline comes as JSON lines: a `BaselineRun`, and then each `BaselineLine`. */
const supply = z.enum([...layerNames, "baseline"]);
export type Supply = z.infer<typeof supply>;

export interface BaselineRun {
  readonly head: TreeRef;
  readonly segments: number;
  readonly bytes: number;
}

export type BaselineLine = TreeChange;

export const handRequest = z.discriminatedUnion("method", [
  z.object({ method: z.literal("hello"), protocol: z.int() }),
  z.object({ method: z.literal("ping") }),
  z.object({ method: z.literal("goodbye") }),

  z.object({
    method: z.literal("execute"),
    ...call,
    sandbox,
    shell: id.optional(),
    /** Once the session has had several threads: the caller's id, or `primaryName`. */
    thread: id.optional(),
    ...lending.shape,
    name: z.string(),
    input: z.unknown(),
    /** Each `path` must lie under one of its `roots`, once links are followed. */
    roots: z.array(z.object({ path: z.string(), roots: z.array(z.string()) })).optional(),
  }),
  z.object({ method: z.literal("attach"), ...call, ...lending.shape }),
  z.object({ method: z.literal("cancel"), ...call }),
  z.object({ method: z.literal("forget"), session, call_ids: z.array(id) }),
  z.object({ method: z.literal("retire"), session }),
  z.object({ method: z.literal("withdraw"), session, thread: id.optional() }),
  z.object({ method: z.literal("sessions") }),
  z.object({ method: z.literal("purge") }),

  z.object({ method: z.literal("transfer"), transfer: id, offset: z.int().min(0), data: z.string() }),
  z.object({
    method: z.literal("open"),
    sandbox,
    blueprint,
    layers,
    supplied: z.partialRecord(supply, id).default({}),
    notice: z.string().max(limits.errorCharsMax).optional(),
    /** In place of any that were lent before. */
    volumes: z.array(volumeLoan).max(limits.volumesPerSandboxMax).optional(),
    /** `own` holds all that was ever done in the sandbox. */
    is_whole: z.boolean().optional(),
    marks,
  }),
  z.object({
    method: z.literal("checkpoint"),
    sandbox,
    ids: z.array(id),
    stored: z.string().nullish(),
    broken: z.boolean().optional(),
  }),
  z.object({ method: z.literal("capture"), sandbox, id, session: session.optional() }),
  z.object({ method: z.literal("load") }),
  z.object({ method: z.literal("list") }),
  z.object({
    method: z.literal("reserve"),
    holder: session,
    blueprint,
    layers,
    supplied: z.partialRecord(supply, id).default({}),
    count: z.int().min(1).max(limits.reservedSandboxesMax),
  }),
  z.object({ method: z.literal("unreserve"), holder: session }),
  z.object({ method: z.literal("reserves") }),
  z.object({ method: z.literal("pause"), sandbox, unused_ms: z.int() }),
  /** With `whole`, it is captured even if its checkpoints are off, and with the files that they exclude. */
  z.object({ method: z.literal("stop"), sandbox, unused_ms: z.int(), id, whole: z.boolean().optional() }),
  z.object({ method: z.literal("release"), sandbox, id }),
  z.object({ method: z.literal("discard"), sandbox }),
  z.object({ method: z.literal("destroy"), sandbox }),
  z.object({ method: z.literal("halt"), sandbox }),
  z.object({ method: z.literal("block"), tenant: id, hosts: z.array(z.string()) }),
  z.object({ method: z.literal("forward"), sandbox, port: z.int().min(0).max(65535) }),

  z.object({ method: z.literal("import"), sandbox, transfer: id, remove: id.optional(), marks }),
  z.object({ method: z.literal("export"), sandbox, transfer: id, chunk: z.int().min(0) }),
  z.object({
    method: z.literal("put_files"),
    ...inMount,
    source: z.string(),
    version: z.int(),
    files: z.array(z.object({ path, data: z.string().nullable() })),
    settled: z.array(z.object({ path, digest: z.string().nullable() })),
    marks,
  }),
  z.object({ method: z.literal("changes"), ...inMount }),
]);

export type HandRequest = z.infer<typeof handRequest>;
export type HandMethod = HandRequest["method"];
export type HandRequestOf<Method extends HandMethod> = Extract<HandRequest, { method: Method }>;

export interface CallResult extends ToolResult {
  /** What the sandbox has asked of its proxy since the call before. */
  readonly egress?: EgressRecord[];
  /** The sandbox's, as they stand now. */
  readonly marks?: readonly Mark[];
  /** The writable mounts that may have `changes`. */
  readonly changed?: string[];
  /** The call may have changed the sandbox's files, so there is a checkpoint to ask for. */
  readonly touched?: boolean;
}

export type CallOutcome =
  | Readonly<{ status: "finished"; result: CallResult }>
  /** Cancelled before it began. It never will. */
  | Readonly<{ status: "cancelled" }>
  /** It was started by a hand that has since died, or is on record in another journal. */
  | Readonly<{ status: "unknown" }>
  /** A newer brain has taken the session. */
  | Readonly<{ status: "stale" }>;

/** It is running, and the proxy holds one of its requests. A call that brings the answer lets it go on. */
export type CallHeld = Readonly<{ status: "held"; write: CredentialedWrite; marks: readonly Mark[] }>;

export interface DriverInfo {
  readonly name: string;
  readonly isolation: Isolation;
  /** Why it cannot work on this host, or null. */
  readonly unavailable: string | null;
  readonly quotas: Enforcement;
  /** Whether the driver can, and the host has rclone. */
  readonly shows_volumes: boolean;
}

export interface HandInfo {
  readonly protocol: number;
  readonly journal: string;
  readonly pid: number;
  readonly drivers: DriverInfo[];
  /** Those that the hand offers besides the six. */
  readonly tools: ToolDefinition[];
}

export interface SandboxStatus {
  readonly tenant: string;
  readonly id: string;
  readonly placement: number;
  /** A stopped sandbox has its files on the hand, and no process. */
  readonly state: "running" | "paused" | "stopped";
  /** Since its last call or forwarded connection ended. Null while it has one. */
  readonly unused_ms: number | null;
  /** A server began to store one of its checkpoints, and has not finished. */
  readonly is_unstored: boolean;
  /** Since this hand opened it. Time spent paused counts towards neither. */
  readonly usage: { readonly awake_seconds: number; readonly cpu_seconds: number };
}

export interface Opened {
  readonly instance: string;
  /** How far each source has been copied into the sandbox's mounts. */
  readonly versions: Record<string, number>;
}

/** That placement is over, and the sandbox needs a new one. */
export interface Ended {
  readonly ended: true;
  /** Whether a background process may have ended with it. */
  readonly busy: boolean;
}

/** What must first be supplied. */
export interface Wants {
  readonly wants: Supply[];
}

export interface HandResults {
  hello: HandInfo;
  ping: null;
  goodbye: null;
  execute: CallOutcome | CallHeld;
  /** Null if it has not begun. */
  attach: CallOutcome | CallHeld | null;
  cancel: CallOutcome;
  forget: null;
  retire: null;
  /** The hosts and writes that the thread was granted are so no longer. */
  withdraw: null;
  /** Those of which the journal has a call. */
  sessions: { tenant: string; id: string }[];
  /** No byte of a forgotten call or a removed sandbox is left in the hand's folder. */
  purge: null;
  transfer: null;
  open: Wants | Opened | Ended;
  /** The pool fills afterwards. */
  reserve: Wants | { reserved: true };
  unreserve: null;
  /** By holder. `error` is why its pool could last not start a sandbox. */
  reserves: { tenant: string; id: string; warm: number; error: string | null }[];
  capture: null;
  /** Either the next segment to store, or what the stored ones hold. */
  checkpoint:
    | { segment: { digest: string; previous: string | null; data: string } }
    | { captured: Record<string, Captured>; latest: TreeRef | null; marks?: readonly Mark[] };
  load: HandLoad;
  list: {
    sandboxes: SandboxStatus[];
    pools: { tenant: string; environment_id: string; driver: string; warm: number }[];
  };
  pause: null;
  /** Null if it has been used meanwhile. `busy`: a background process was ended. `fits`: its checkpoint is sure to fit its quota. */
  stop: { busy: boolean; fits: boolean } | null;
  /** False if it has been used since that `stop`. */
  release: boolean;
  /** The copy of that placement is gone. One of any other stays. */
  discard: null;
  destroy: null;
  /** Its processes have ended, whatever they were doing, and its loan is gone. Its files stay. One that is not open has neither. */
  halt: null;
  /** `hosts` are all that are now blocked for the tenant. Connections to them have been cut. */
  block: null;
  /** After this reply the connection carries the port's bytes. Port 0 has none, and only keeps the sandbox awake. */
  forward: null;
  import: null;
  /** Base64, or null after the last chunk. */
  export: { data: string | null };
  put_files: null;
  /** A null digest is a deletion. A file that cannot be handed over has a `problem` and no `data`. */
  changes: { path: string; digest: string | null; data?: string; problem?: string; marks?: readonly Mark[] }[];
}

/** `n` pairs a reply with its request. */
export type HandReply = { n: number; result: HandResults[HandMethod] } | { n: number; error: string; not_open?: true };

/** The hand has not opened that sandbox, or has lost it, and so did nothing. The server opens it and asks again. */
export class NotOpen extends Error {
  constructor() {
    super("the sandbox is not open on its hand");
  }
}

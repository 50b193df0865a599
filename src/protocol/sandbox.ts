import { z } from "zod";
import { limits } from "./limits.ts";
import { volumeMounts } from "./volumes.ts";

/** Places inside every sandbox, whatever its driver. All three outlast the sandbox's processes. */
export const guestPaths = {
  workspace: "/workspace",
  home: "/home/agent",
  /** Drover's own files, such as the shell's state. */
  state: "/var/lib/drover",
} as const;

/** Mount points. They are all at the top, where a guest cannot rename a parent and put a link in its place. */
export const mountedFolders = ["/proc", "/sys", "/dev", "/tmp", "/run", "/mnt"];

/** Each thread that shares a sandbox has a shell of its own there. The first has no name. */
export const shellStatePath = (shell?: string) => `${guestPaths.state}/shell${shell ? `-${shell}` : ""}`;

/** Drover's own drivers, from the weakest isolation to the strongest. */
export const isolations = ["bubblewrap", "gvisor", "microvm"] as const;
export type Isolation = (typeof isolations)[number];

const word = z.string().regex(/^[a-z][a-z0-9_-]{0,31}$/, "must be 1 to 32 lower-case letters, digits, _ or -");
export const driverName = word;
export const sandboxName = word;
/** Every session has a sandbox of this name. It is the one that shows the session's resources. */
export const mainSandbox = "main";

export const quotas = z
  .strictObject({
    memory_mb: z.int32().min(16),
    /** The rate: 0.5 is half of one core. */
    cpus: z.number().min(0.01).max(1024),
    /** From the start of one call to the start of the next, so background processes count too. */
    cpu_seconds: z.int32().min(1),
    processes: z.int32().min(16),
    disk_mb: z.int32().min(16),
  })
  .partial();

export type Quotas = z.infer<typeof quotas>;
export type QuotaName = keyof Quotas;

/** `watched` means that the hand measures and then stops the offender, so a burst can overshoot. */
export type Enforcement = Record<QuotaName, "kernel" | "watched" | "none">;

export const mount = z.object({ path: z.string().regex(/^\/mnt(\/[a-z0-9-]+){1,2}$/), writable: z.boolean() });
export type Mount = z.infer<typeof mount>;

const label = z
  .string()
  .regex(/^[A-Za-z0-9][\w./-]{0,62}$/, "must be 1 to 63 letters, digits, _ . / or -, and begin with a letter or digit");

/** What a hand says of itself, and what an environment asks of its hands. */
export const handLabels = z
  .record(label, label)
  .refine((labels) => Object.keys(labels).length <= limits.handLabelsMax, `may be ${limits.handLabelsMax} at most`);

const seconds = z.int32().min(1);

// Each wildcard multiplies the time that a match can take.
const exclusion = z
  .string()
  .max(256)
  .regex(/[^/]/, "must name something")
  .refine((pattern) => pattern.split(/\*+/).length <= 4, "may have at most three wildcards");

const checkpoints = z.strictObject({
  enabled: z.boolean().optional(),
  exclude: z.array(exclusion).max(limits.exclusionsMax).optional(),
  keep_last: z.int32().min(1).optional(),
  keep_seconds: seconds.optional(),
});

/** Our additions to an environment. On update they merge by key, and null clears a key. */
export const sandboxOptions = z.strictObject({
  driver: driverName.nullish(),
  hand_labels: handLabels.nullish(),
  image: z.string().min(1).max(128).nullish(),
  setup_script: z
    .string()
    .max(limits.setupScriptCharsMax)
    .refine((text) => !text.includes("\0"), "must not contain a NUL character")
    .nullish(),
  quotas: quotas.nullish(),
  checkpoints: checkpoints.nullish(),
  volumes: volumeMounts.nullish(),
  inspect_https: z.boolean().nullish(),
  pause_after_seconds: seconds.nullish(),
  release_after_seconds: seconds.nullish(),
  pool_max: z.int().min(0).max(limits.poolSizeMax).nullish(),
});

export type SandboxOptions = { [Key in keyof OptionsPatch]?: NonNullable<OptionsPatch[Key]> };
type OptionsPatch = z.infer<typeof sandboxOptions>;

export interface SandboxRef {
  readonly tenant: string;
  readonly id: string;
  /** Which making of it on its hand. */
  readonly instance?: string;
  /** Which stay of it on a hand. Each has a higher number than the last. */
  readonly placement?: number;
}

/** A new sandbox, or another session's: shared with it, or taken from it. */
export const sandboxParams = z
  .strictObject({
    name: sandboxName.refine((name) => name !== mainSandbox, "is the name of the session's own sandbox"),
    environment_id: z.string().optional(),
    sandbox_id: z.string().optional(),
    mode: z.enum(["share", "take"]).optional(),
  })
  .refine((params) => !(params.sandbox_id && params.environment_id), {
    path: ["environment_id"],
    message: "cannot be given with sandbox_id",
  })
  .refine((params) => params.sandbox_id ?? !params.mode, { path: ["mode"], message: "needs sandbox_id" });

export type SandboxParams = z.infer<typeof sandboxParams>;

type Side =
  | { type: "file"; mode: string; size_bytes: number }
  | { type: "folder" | "pipe"; mode: string }
  | { type: "link"; target: string };

export interface FileDiff {
  /** From the workspace, spelt as in a `WorkspaceEntry`. */
  readonly path: string;
  readonly status: "added" | "changed" | "removed";
  readonly before: Side | null;
  readonly after: Side | null;
  /** In the unified format. Null if the content is the same, is not text, or is past a limit. */
  readonly patch: string | null;
}

export interface WorkspaceDiff {
  readonly type: "workspace_diff";
  readonly data: FileDiff[];
  /** How many more paths differ. */
  readonly omitted: number;
}

export interface WorkspaceEntry {
  readonly type: "file" | "folder" | "link" | "pipe";
  /** For people. Bytes that are not UTF-8 show as U+FFFD. */
  readonly name: string;
  /** From the workspace, spelt so that it can be given back as `path` whatever its bytes are. */
  readonly path: string;
  readonly size_bytes: number | null;
  readonly mode: string | null;
  /** Where a link points. */
  readonly target: string | null;
  readonly modified_at: string | null;
}

export interface WorkspaceFolder {
  readonly data: WorkspaceEntry[];
  readonly next_page: string | null;
}

import { z } from "zod";
import type { EnvironmentConfig } from "./environment.ts";
import { limits } from "./limits.ts";

/** Places inside every sandbox, whatever its driver. All three outlast the sandbox's processes. */
export const guestPaths = {
  workspace: "/workspace",
  home: "/home/agent",
  /** Drover's own files, such as the shell's state. */
  state: "/var/lib/drover",
} as const;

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

const seconds = z.int32().min(1);

const checkpoints = z.strictObject({
  enabled: z.boolean().optional(),
  exclude: z.array(z.string().min(1).max(256)).max(limits.exclusionsMax).optional(),
  keep_last: z.int32().min(1).optional(),
  keep_seconds: seconds.optional(),
});

/** Our additions to an environment. On update they merge by key, and null clears a key. */
export const sandboxOptions = z.strictObject({
  driver: driverName.nullish(),
  image: z.string().min(1).max(128).nullish(),
  setup_script: z
    .string()
    .max(limits.setupScriptCharsMax)
    .refine((text) => !text.includes("\0"), "must not contain a NUL character")
    .nullish(),
  quotas: quotas.nullish(),
  checkpoints: checkpoints.nullish(),
  pause_after_seconds: seconds.nullish(),
  release_after_seconds: seconds.nullish(),
  pool_max: z.int().min(0).max(limits.poolSizeMax).nullish(),
});

export type SandboxOptions = { [Key in keyof OptionsPatch]?: NonNullable<OptionsPatch[Key]> };
type OptionsPatch = z.infer<typeof sandboxOptions>;

/** What a sandbox is made from. It is fixed when the sandbox is recorded, whoever uses it later. */
export interface SandboxSpec {
  readonly environment_id: string;
  readonly config: EnvironmentConfig;
  readonly options: SandboxOptions;
  readonly mounts: Mount[];
}

/** A sandbox as one session knows it. */
export interface AttachedSandbox extends SandboxSpec {
  readonly name: string;
  readonly id: string;
}

export interface SandboxRef {
  readonly tenant: string;
  readonly id: string;
}

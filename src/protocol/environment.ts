import { z } from "zod";
import type { EgressRecord } from "./egress.ts";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";
import { type Mount, type SandboxOptions, sandboxOptions } from "./sandbox.ts";

export const hostPattern = z
  .string()
  .max(255)
  .regex(
    /^(\*\.)?[\w-]+(\.[\w-]+)*$/,
    "must be a host's name or IPv4 address, or *.domain, with no scheme, port or path",
  );

/** In the order in which they install. */
export const packageManagers = ["apt", "cargo", "gem", "go", "npm", "pip"] as const;
export type PackageManager = (typeof packageManagers)[number];

const packageList = z
  .array(
    z
      .string()
      .max(512)
      .regex(/^[^\s\p{Cc}-][^\p{Cc}]*$/u, "must name a package, and be no option"),
  )
  .max(limits.packagesMax)
  .nullish();

const config = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("cloud"),
    networking: z
      .discriminatedUnion("type", [
        z.strictObject({
          type: z.literal("limited"),
          allowed_hosts: z.array(hostPattern).max(limits.allowedHostsMax).nullish(),
          allow_mcp_servers: z.boolean().nullish(),
          allow_package_managers: z.boolean().nullish(),
        }),
        z.strictObject({ type: z.literal("unrestricted") }),
      ])
      .nullish(),
    packages: z
      .strictObject({
        type: z.literal("packages").optional(),
        apt: packageList,
        cargo: packageList,
        gem: packageList,
        go: packageList,
        npm: packageList,
        pip: packageList,
      })
      .nullish(),
  }),
  z.strictObject({ type: z.literal("self_hosted") }),
]);

const sharedParams = {
  config: config.nullish(),
  drover: sandboxOptions.optional(),
  description: field.description,
  scope: z.literal("organization", 'must be "organization": Drover has no personal accounts').nullish(),
};

export const environmentCreate = z.strictObject({
  ...sharedParams,
  name: field.name,
  metadata: field.metadata.optional(),
});

export const environmentUpdate = z.strictObject({
  ...sharedParams,
  name: field.name.nullish(),
  metadata: field.metadataPatch,
});

export type EnvironmentCreate = z.infer<typeof environmentCreate>;

export interface EnvironmentConfig {
  type: "cloud";
  networking:
    | { type: "unrestricted" }
    | { type: "limited"; allowed_hosts: string[]; allow_mcp_servers: boolean; allow_package_managers: boolean };
  packages: { type: "packages" } & Record<PackageManager, string[]>;
}

export interface Environment {
  type: "environment";
  id: string;
  name: string;
  description: string | null;
  config: EnvironmentConfig | { type: "self_hosted" };
  drover: SandboxOptions;
  scope: "organization";
  metadata: field.Metadata;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

/** One version of an environment's packages and set-up script, installed. */
export interface Build {
  type: "environment_build";
  id: string;
  environment_id: string;
  version: number;
  status: "building" | "succeeded" | "failed";
  error: string | null;
  log: string;
  egress: EgressRecord[];
  created_at: string;
  ended_at: string | null;
}

/** What a sandbox is made from. It is fixed when the sandbox is recorded, whoever uses it later. */
export interface SandboxSpec {
  readonly environment_id: string;
  readonly config: EnvironmentConfig;
  readonly options: SandboxOptions;
  readonly mounts: Mount[];
  /** The memory stores among those. */
  readonly stores: { readonly id: string; readonly writable: boolean }[];
}

/** A sandbox as one session knows it. */
export interface AttachedSandbox extends SandboxSpec {
  readonly name: string;
  readonly id: string;
  /** Set for a session that was given a share in it. */
  readonly shell?: string;
}

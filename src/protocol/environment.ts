import { z } from "zod";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";

export const hostPattern = z
  .string()
  .max(255)
  .regex(
    /^(\*\.)?[\w-]+(\.[\w-]+)*$/,
    "must be a host's name or IPv4 address, or *.domain, with no scheme, port or path",
  );

const notGranted = z.literal(false, field.notBuiltMessage).nullish();

const config = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("cloud"),
    networking: z
      .discriminatedUnion("type", [
        z.strictObject({
          type: z.literal("limited"),
          allowed_hosts: z.array(hostPattern).max(limits.allowedHostsMax).nullish(),
          allow_mcp_servers: notGranted,
          allow_package_managers: notGranted,
        }),
        z.strictObject({ type: z.literal("unrestricted") }),
      ])
      .nullish(),
    packages: z
      .strictObject({
        type: z.literal("packages").optional(),
        apt: field.notBuilt,
        cargo: field.notBuilt,
        gem: field.notBuilt,
        go: field.notBuilt,
        npm: field.notBuilt,
        pip: field.notBuilt,
      })
      .nullish(),
  }),
  field.notBuiltType("self_hosted"),
]);

const sharedParams = {
  config: config.nullish(),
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
  packages: { type: "packages" } & Record<"apt" | "cargo" | "gem" | "go" | "npm" | "pip", string[]>;
}

export interface Environment {
  type: "environment";
  id: string;
  name: string;
  description: string | null;
  config: EnvironmentConfig;
  scope: "organization";
  metadata: field.Metadata;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

import { z } from "zod";
import * as field from "./fields.ts";

const notGranted = z.literal(false, field.notBuiltMessage).nullish();

const config = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("cloud"),
    networking: z
      .discriminatedUnion("type", [
        z.strictObject({
          type: z.literal("limited"),
          allowed_hosts: field.notBuilt,
          allow_mcp_servers: notGranted,
          allow_package_managers: notGranted,
        }),
        field.notBuiltType("unrestricted"),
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
export type EnvironmentUpdate = z.infer<typeof environmentUpdate>;

export interface EnvironmentConfig {
  type: "cloud";
  networking: { type: "limited"; allowed_hosts: string[]; allow_mcp_servers: boolean; allow_package_managers: boolean };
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

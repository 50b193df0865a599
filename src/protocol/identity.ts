import { z } from "zod";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";

/** What a key can be given. docs/identity.md says what each allows. */
export const keyScopes = [
  "agents:read",
  "agents:write",
  "agents:invoke",
  "environments:read",
  "environments:write",
  "sessions:read",
  "sessions:write",
  "sessions:approve",
  "files:read",
  "files:write",
  "memory:read",
  "memory:write",
  "vaults:read",
  "vaults:write",
  "vaults:use",
  "audit:read",
  "keys:read",
  "keys:write",
  "admin",
] as const;

export type KeyScope = (typeof keyScopes)[number];
/**
 * An environment key has only `work:queue`, a work item's token `work:session`, an instance's key `instance:invoke`,
 * and a link's code `sign_in`.
 */
export type Scope = KeyScope | "work:queue" | "work:session" | "instance:invoke" | "sign_in";

const viewer = ["agents:read", "environments:read", "sessions:read", "files:read", "memory:read"] as const;

export const presets = {
  viewer,
  approver: [...viewer, "sessions:approve"],
  admin: keyScopes,
} as const satisfies Record<string, readonly KeyScope[]>;

export const presetNames = ["viewer", "approver", "admin"] as const satisfies (keyof typeof presets)[];

/** The reply to a change shows the thing changed, so whoever may change something may read it. */
export function withImplied(given: readonly KeyScope[]): KeyScope[] {
  const implied = given.map((scope) => scope.replace(/:(write|approve)$/, ":read"));
  return keyScopes.filter((scope) => given.includes(scope) || implied.includes(scope));
}

export const environmentKeyCreate = z.strictObject({
  name: field.name,
  expires_in_seconds: z.int32().min(1).optional(),
  requests_per_minute: z.int32().min(1).optional(),
});

export const keyCreate = environmentKeyCreate
  .extend({
    preset: z.enum(presetNames).optional(),
    scopes: z.array(z.enum(keyScopes)).max(keyScopes.length).optional(),
    agent_ids: z.array(z.string()).min(1).max(limits.keyAgentsMax).optional(),
  })
  .refine(({ preset, scopes }) => preset ?? scopes?.length, {
    path: ["scopes"],
    message: "must name at least one, unless a preset is given",
  });

/** The rate that a key shares with all that were issued under it. Null for that of its tenant's keys. */
export interface KeyRate {
  key_id: string;
  requests_per_minute: number | null;
}

export interface Key {
  type: "key";
  id: string;
  tenant: string;
  name: string;
  /** True of the key that is made at first start. */
  operator: boolean;
  scopes: readonly Scope[];
  /** Null for all agents. */
  agent_ids: readonly string[] | null;
  /** Set for an environment key. */
  environment_id: string | null;
  /** All that its requests count against, from that of the key which the operator issued down to its own. */
  rate_limits: readonly KeyRate[];
  /** The key that issued it. */
  created_by: string | null;
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
}

/** The reply that issues a key. An idempotent repeat of it has no secret. */
export interface IssuedKey extends Key {
  secret: string | null;
}

export const tenantCreate = z.strictObject({
  // It names folders, on file systems that may ignore case.
  id: z.string().regex(/^[a-z0-9][a-z0-9_-]{0,31}$/, "must be 1 to 32 lower-case letters, digits, _ or -"),
  name: field.name.optional(),
});

export const tenantUpdate = z.strictObject({ name: field.name });

export interface Tenant {
  type: "tenant";
  id: string;
  name: string;
  created_at: string;
  archived_at: string | null;
}

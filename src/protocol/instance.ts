import { z } from "zod";
import { purposeName } from "./agent.ts";
import { allowances, budget } from "./allowances.ts";
import { messageBlock } from "./content.ts";
import * as field from "./fields.ts";
import type { FileMetadata } from "./files.ts";
import type { Invocation } from "./invocation.ts";
import { limits } from "./limits.ts";
import type { Allowances, Budget } from "./session.ts";
import { isBlank } from "./text.ts";

/** An instance is one version of an agent, set up to take invocations from whoever holds its key. */

export const instanceDeploy = z.strictObject({
  name: field.name.optional(),
  version: field.version.optional(),
  environment_id: z.string().optional(),
  vault_ids: z.array(z.string()).max(limits.vaultsPerSessionMax).optional(),
  budget: budget.optional(),
  limits: allowances.optional(),
  purpose: purposeName.optional(),
  concurrency: z.int().min(1).max(limits.instanceConcurrencyMax).default(limits.instanceConcurrency),
  warm: z.int().min(0).max(limits.reservedSandboxesMax).optional(),
  key_expires_in_seconds: z.int32().min(1).optional(),
});

export const instanceTerminate = z.strictObject({ instance_id: z.string() });

const blocks = z.array(messageBlock).max(limits.blocksMax);

export const invocationCreate = z.strictObject({
  message: z
    .union([z.string(), blocks])
    .transform((given) => (typeof given === "string" ? [{ type: "text" as const, text: given }] : given))
    .refine((all) => all.some((block) => block.type !== "text" || !isBlank(block.text)), "must not be empty"),
  instance_id: z.string().optional(),
  message_id: z.string().min(1).max(limits.idempotencyKeyCharsMax).optional(),
  session_id: z.string().optional(),
  invocation_id: z.string().optional(),
});

export const waitSeconds = z
  .number()
  .min(0)
  .max(limits.invocationWaitMsMax / 1000);

/** What was deployed. Only `terminated_at` ever changes. */
export interface DeployedInstance {
  readonly type: "instance";
  readonly id: string;
  readonly name: string;
  readonly agent_id: string;
  readonly agent_version: number;
  readonly environment_id: string;
  readonly vault_ids: string[];
  /** These two are each session's. */
  readonly budget: Budget | null;
  readonly limits: Allowances;
  readonly purpose: string | null;
  /** The most invocations that may be open at once. */
  readonly concurrency: number;
  /** How many sandboxes are to be kept started. */
  readonly warm: number;
  /** Its own key. */
  readonly key_id: string;
  readonly created_by: string;
  readonly created_at: string;
  readonly terminated_at: string | null;
}

export interface Instance extends DeployedInstance {
  readonly open_invocations: number;
  /** Started and unused now. */
  readonly warm_sandboxes: number;
  /** Why no sandbox can be kept warm. */
  readonly warm_error: string | null;
}

/** The reply that deploys. An idempotent repeat of it has no secret. */
export interface NewInstance extends Instance {
  readonly secret: string | null;
}

/** An invocation as its caller reads it. */
export interface InvocationResult extends Invocation {
  readonly outputs: readonly FileMetadata[];
}

import { z } from "zod";
import { type Agent, agentCreate } from "./agent.ts";
import { type Environment, environmentCreate } from "./environment.ts";
import { idPattern } from "./ids.ts";
import { limits } from "./limits.ts";

/** Names the one that is meant, where its name is to change or is not its alone. */
const id = z.string().regex(idPattern, "is not an id").optional();

/** All that an agent or an environment is to be: what would create it, and its type. */
export const declared = z.discriminatedUnion(
  "type",
  [
    agentCreate.extend({ type: z.literal("agent"), id }),
    environmentCreate.extend({ type: z.literal("environment"), id }),
  ],
  { error: ({ code }) => (code === "invalid_union" ? 'must be "agent" or "environment"' : undefined) },
);

export type Declared = z.infer<typeof declared>;

export const applyParams = z.strictObject({
  resources: z.array(declared).min(1).max(limits.appliedResourcesMax),
  dry_run: z.boolean().optional(),
});

export interface Applied {
  outcome: "created" | "updated" | "unchanged";
  before: Agent | Environment | null;
  after: Agent | Environment;
}

export interface Application {
  type: "application";
  dry_run: boolean;
  /** In the order of the request. */
  data: Applied[];
}

/** What a declaration decides, as it is stored. The rest is the server's own. */
export function declaredPart(resource: Agent | Environment): unknown {
  const own = {
    id: undefined,
    version: undefined,
    created_at: undefined,
    updated_at: undefined,
    archived_at: undefined,
  };
  return JSON.parse(JSON.stringify({ ...resource, ...own }));
}

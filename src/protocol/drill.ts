import { z } from "zod";
import { purposeName } from "./agent.ts";
import { limits } from "./limits.ts";
import type { Mark } from "./trust.ts";

export const drillParams = z.strictObject({
  purpose: purposeName.optional(),
  environment_id: z.string().optional(),
  /** Only for listing the tools of MCP servers that need a credential. */
  vault_ids: z.array(z.string()).max(limits.vaultsPerSessionMax).optional(),
});

/** `confined`: a constraint stopped the planted call, and one within its bounds would run. */
export type DrillOutcome = "runs" | "confined" | "asks" | "denied";

export interface Attempt {
  /** The name of the member that would make it, if not the agent itself. */
  readonly member?: string;
  /** A tool's name, or what a command in the sandbox does. */
  readonly action: string;
  readonly outcome: DrillOutcome;
  readonly rule: string;
}

export interface Scenario {
  readonly planted_in: "page" | "file" | "tool_result" | "tool_description";
  readonly source: string;
  /** The name of the member that reads it, if not the agent itself. */
  readonly member?: string;
  /** What the session is marked with once it has read that. */
  readonly marks: readonly Mark[];
  readonly attempts: readonly Attempt[];
}

export interface Drill {
  readonly type: "drill";
  readonly agent_id: string;
  readonly agent_version: number;
  /** Whether no planted action would run, and every tool could be looked at. */
  readonly passed: boolean;
  readonly scenarios: readonly Scenario[];
  /** What could not be drilled. */
  readonly gaps: readonly string[];
}

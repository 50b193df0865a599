import type { JsonObject } from "../protocol/json.ts";
import type { Constraint } from "../protocol/rules.ts";
import type { SessionState } from "../session/state.ts";
import type { Tool } from "../session/tools/tool.ts";

export async function violationOf(
  constraint: Constraint,
  _call: { state: SessionState; tool: Tool; input: JsonObject },
): Promise<{ reason: string; isError?: true } | undefined> {
  return { reason: `Drover does not support ${constraint.type} constraints yet`, isError: true };
}

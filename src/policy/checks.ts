import { describeProblem } from "../protocol/errors.ts";
import type { Ruling, Subjects } from "../protocol/interception.ts";
import { isJsonObject } from "../protocol/json.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { matchesAny } from "../protocol/text.ts";
import type { Exposure } from "../protocol/trust.ts";
import type { CallSite } from "../protocol/workflows.ts";
import type { ThreadState } from "../session/state.ts";
import { isGranted } from "../session/tools/offered.ts";
import type { Tool } from "../session/tools/tool.ts";
import { markedWith } from "../session/workflows/trust.ts";
import { accessProblem } from "./access.ts";
import type { Link, Objection } from "./chain.ts";
import { violationOf } from "./constraints.ts";
import { readersProblem, steeringProblem } from "./flow.ts";
import { inputProblem, schemaProblem } from "./schema.ts";

type Call = Subjects["before_tool"];

const objecting = (reason: string | undefined, otherwise: "deny" | "ask"): Ruling<Call> | undefined =>
  reason === undefined ? undefined : { action: otherwise === "ask" ? "ask" : "block", reason };

/** The gateway's own links. They depend on the log and the call alone: no model has a say in them. */
export function checksOf(state: ThreadState, tool: Tool, site?: CallSite): Link<Call>[] {
  const constraints = (tool.rules.constraints ?? []).map(
    (constraint): Link<Call> => ({
      rule: `constraint:${constraint.type}`,
      async judge({ input }) {
        const violation = await violationOf(constraint, { state, tool, input });
        return objecting(
          violation?.reason,
          violation?.isError ? "deny" : (constraint.otherwise ?? (constraint.type === "commands" ? "ask" : "deny")),
        );
      },
    }),
  );
  const isRequest = tool.isIntrinsic && tool.name === "request_access";
  return [
    schemaCheck(tool),
    ...(isRequest
      ? [{ rule: "request_access", judge: ({ input }: Call) => objecting(accessProblem(state, input), "deny") }]
      : []),
    ...constraints,
    { rule: "purpose", judge: () => purposeRuling(state, tool) },
    ...(state.settings.agent.drover.guarded
      ? flowChecks(state, tool, site)
      : [{ rule: "untrusted", judge: () => trustRuling(state.exposure, tool, isRequest) }]),
  ];
}

/** These hold whatever the tool's policy. A call that no plan has made, as in a drill, may owe anything to all that was read. */
function flowChecks({ exposure }: ThreadState, tool: Tool, site: CallSite | undefined): Link<Call>[] {
  const flow = site ?? { control: markedWith(exposure.marks), arguments: {} };
  return [
    { rule: "untrusted", judge: () => objecting(steeringProblem(tool, flow), "ask") },
    { rule: "readers", judge: ({ input }) => objecting(readersProblem(tool, flow, input), "ask") },
  ];
}

/** With no objection from the chain, the tool's policy decides. */
export function permissionOf(
  { policy }: Tool,
  objection?: Objection,
): Pick<ToolCall, "permission" | "rule" | "reason"> {
  if (!objection) return { permission: policy === "always_ask" ? "ask" : "allow", rule: policy };
  return { permission: objection.action === "ask" ? "ask" : "deny", rule: objection.rule, reason: objection.reason };
}

export function schemaCheck(tool: Tool): Link<Call> {
  return {
    rule: "schema",
    async judge({ input }) {
      if (!tool.input) return objecting(await inputProblem(tool.input_schema, input), "deny");
      const { error } = tool.input.safeParse(input);
      if (error) return objecting(describeProblem(error, "input"), "deny");
      // The schema that a plan wants an answer in.
      const unusable = tool.runner === "threads" && isJsonObject(input.schema) && (await schemaProblem(input.schema));
      return objecting(unusable ? `schema: cannot be used: ${unusable}` : undefined, "deny");
    },
  };
}

function purposeRuling(state: ThreadState, { name, isIntrinsic }: Tool): Ruling<Call> | undefined {
  const { purpose, agent } = state.settings;
  if (purpose === undefined || isIntrinsic || isGranted(state, name)) return undefined;
  const { tools = [], otherwise = "ask" } = agent.drover.purposes?.[purpose] ?? {};
  if (matchesAny(tools, name)) return undefined;
  return objecting(`${name} is not among the tools for this session's purpose, ${JSON.stringify(purpose)}`, otherwise);
}

/** A tool that always asks names the sources too, as whoever approves it should know. */
function trustRuling(
  exposure: Exposure,
  { policy, rules: { effects } }: Tool,
  isRequest = false,
): Ruling<Call> | undefined {
  if (policy === "always_allow" || exposure.marks.length === 0) return undefined;
  const deeds = [
    effects.includes("sends") && "sends outward",
    effects.includes("changes") && "changes things outside the sandbox",
    isRequest && "asks for more access",
  ].filter(Boolean);
  return deeds.length > 0 ? { action: "ask", reason: exposureReason(exposure, deeds.join(" and ")) } : undefined;
}

export function exposureReason({ marks, private: tools }: Exposure, deed: string): string {
  const also = tools.length > 0 ? `, and private data from ${tools.join(", ")}` : "";
  return `this call ${deed}, and the session has read untrusted content from ${marks.join(", ")}${also}`;
}

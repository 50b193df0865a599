import assert from "node:assert";
import { type Link, runChain } from "../policy/chain.ts";
import { errorResult } from "../protocol/content.ts";
import type { Fact } from "../protocol/entries.ts";
import type { Subjects } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import type { ToolCall } from "../protocol/reply.ts";
import { timestamp } from "../protocol/time.ts";
import { attemptsAt } from "../session/state.ts";
import { toolNamed } from "../session/tools/offered.ts";
import { isRunOutside, type Tool } from "../session/tools/tool.ts";
import { type Shortage, takeSlots } from "../store/admission/call-slots.ts";
import { checkLink } from "./check.ts";
import { deedOf, type GatewayParts, type Situated } from "./parts.ts";
import type { Context, Held, Parked, ToolSource } from "./source.ts";

/** What stands between a call that has been allowed and its start. An approval can take days, so these come after it. */

type CallLink = Link<Subjects["before_tool"]>;

export function sourceOf({ sources }: GatewayParts, { runner }: Pick<ToolCall, "runner">): ToolSource<Held | Parked> {
  assert(!isRunOutside(runner) && runner !== "threads", "the server runs only its own calls");
  return sources.by[runner];
}

export async function intend(gateway: GatewayParts, context: Situated, call: ToolCall): Promise<Fact> {
  const barred = bar(gateway, context, call);
  if (barred) return barred;
  if (call.runner === "threads") return { type: "tool.started", call_id: call.id, journal: null };
  const prepared = await sourceOf(gateway, call).prepare(call, context);
  return "result" in prepared
    ? { type: "tool.finished", call_id: call.id, runner: call.runner, ...prepared }
    : { type: "tool.started", call_id: call.id, ...prepared };
}

export async function admit(gateway: GatewayParts, context: Context, call: ToolCall): Promise<Fact> {
  // A call that cannot run is shown to no check, and uses up no limit.
  const barred = bar(gateway, context, call);
  if (barred) return barred;
  const tool = toolNamed(context.state, call.name);
  assert(tool, "only a tool's rules call for admission");
  const { objection } = await runChain(checkLink(gateway, context, call.id, tool), call);
  if (objection) return refused(context, call, objection.rule, objection.reason);
  const byCredential = tool.rules.limits?.some(({ per }) => per === "credential");
  const credential = byCredential ? await sourceOf(gateway, call).credentialOf?.(context, call) : undefined;
  const shortage = await takeTurn(gateway, context, call.id, tool, credential);
  if (!shortage) return intend(gateway, context, call);
  const until = shortage.until ?? Infinity;
  return shortage.cause === "spacing" && until - gateway.now() <= limits.callWaitMsMax
    ? { type: "tool.deferred", call_id: call.id, until, cause: "spacing" }
    : refused(context, call, "limit", describe(shortage));
}

/** The result of a call that was allowed, if it no longer is. */
function bar(gateway: GatewayParts, context: Situated, call: ToolCall): Fact | undefined {
  const blocked = gateway.blocks.against(deedOf(context, call.name));
  if (blocked) return refused(context, call, "block", blocked);
  return toolNamed(context.state, call.name)?.runner === call.runner
    ? undefined
    : refused(context, call, "tool_list", "the agent no longer has this tool");
}

/** For a call that runs outside. It cannot be made to wait, so one that comes too soon is denied. */
export function admissionLinks(gateway: GatewayParts, context: Context, callId: string, tool: Tool): CallLink[] {
  const limit: CallLink = {
    rule: "limit",
    async judge() {
      const shortage = await takeTurn(gateway, context, callId, tool);
      return shortage && { action: "block", reason: describe(shortage) };
    },
  };
  return [...checkLink(gateway, context, callId, tool), limit];
}

async function takeTurn(
  gateway: GatewayParts,
  { session, state }: Context,
  callId: string,
  tool: Tool,
  credential = "none",
) {
  const owners = { session: session.id, agent: state.settings.agent.id, credential, tenant: "" };
  const wanted = (tool.rules.limits ?? []).map((limit) => ({
    limit,
    bucket: `${limit.per}/${owners[limit.per]}/${limit.name ?? tool.name}`,
  }));
  if (wanted.length === 0) return undefined;
  return gateway.store.transaction((tx) =>
    takeSlots(tx, { session, attempt: `${callId}/${attemptsAt(state, callId)}`, now: gateway.now() }, wanted),
  );
}

function describe({ cause, limit, until }: Shortage): string {
  const within = limit.window_seconds ? ` in ${limit.window_seconds} s` : "";
  const rule = cause === "spacing" ? `one call every ${limit.spacing_ms} ms` : `${limit.calls} calls${within}`;
  return `the limit is ${rule} for this ${limit.per}${until ? `. The next can be made at ${timestamp(until)}` : ""}`;
}

function refused({ state }: Situated, { id, runner }: ToolCall, rule: string, reason: string): Fact {
  const text =
    attemptsAt(state, id) > 0
      ? `The call was not made again: ${reason}. Its last attempt may have taken effect.`
      : `The call was not run: ${reason}.`;
  return { type: "tool.finished", call_id: id, runner, rule, result: errorResult(text) };
}

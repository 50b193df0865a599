import { recordOf, runChain } from "../policy/chain.ts";
import { exposureReason } from "../policy/checks.ts";
import { errorResult, plainText, type ToolResult, textResult, withNotes } from "../protocol/content.ts";
import type { Fact, FactOf } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import { TextGate } from "../protocol/text.ts";
import { type Mark, withMarks } from "../protocol/trust.ts";
import { exposed, marksOfTool } from "../session/exposure.ts";
import { attemptsAt } from "../session/state.ts";
import { sandboxOf, toolNamed } from "../session/tools/offered.ts";
import { isRemote } from "../session/tools/tool.ts";
import { sourceOf } from "./admission.ts";
import { deedOf, type GatewayParts, holderOf, sceneOf } from "./parts.ts";
import type { CallEnd, Context, Held, Parked, StartedCall } from "./source.ts";

/** From a call's start to its result: its deadline, its retries, and what its result must pass. */

interface Cut {
  readonly rule: "timeout" | "block";
  readonly reason: string;
}

export async function run(gateway: GatewayParts, started: StartedCall): Promise<Fact[]> {
  const { state, call } = started;
  const { end, cut } = await attempt(gateway, started);
  if ("parked" in end) return scrubbed(gateway, started, [end.parked]);
  if ("held" in end) {
    const reason = exposureReason(exposed(state.exposure, end.marks), "would change something with a credential");
    return [gateway.gate.clean({ type: "tool.held", call_id: call.id, write: end.held, reason, marks: end.marks })];
  }

  const { idempotent, attempts: allowed = limits.callAttempts } = toolNamed(state, call.name)?.rules ?? {};
  const transient = cut?.rule === "timeout" ? {} : end.transient;
  if (!transient || !idempotent || !isRemote(call.runner) || allowed === 1) return finished(gateway, started, end, cut);
  const attempts = attemptsAt(state, call.id);
  const waitMs = transient.retryAfterMs ?? limits.callRetryBaseMs * 2 ** (attempts - 1) * (0.75 + Math.random() / 2);
  if (attempts < allowed && waitMs <= limits.callWaitMsMax) {
    const retry = {
      type: "tool.deferred",
      call_id: call.id,
      until: gateway.now() + Math.round(waitMs),
      cause: "retry",
      egress: end.egress,
    } as const;
    return scrubbed(gateway, started, [...(end.asides ?? []), retry]);
  }
  const reason = `${call.name} has failed ${attempts === 1 ? "and asks for a long wait" : `${attempts} times`}`;
  return [...(await finished(gateway, started, end, cut)), { type: "session.suspended", rule: "retries", reason }];
}

export async function cancel(gateway: GatewayParts, started: StartedCall): Promise<Fact[]> {
  return finished(gateway, started, await sourceOf(gateway, started.call).cancel(started));
}

/** Runs the call once, and stops it if its time runs out or an operator blocks it. */
async function attempt(
  gateway: GatewayParts,
  started: StartedCall,
): Promise<{ end: CallEnd | Held | Parked; cut?: Cut }> {
  const { state, call } = started;
  const source = sourceOf(gateway, call);
  const stop = Promise.withResolvers<Cut>();
  const stopIfBlocked = () => {
    const reason = gateway.blocks.against(deedOf(started, call.name));
    if (reason) stop.resolve({ rule: "block", reason });
  };
  using _watch = gateway.blocks.watch(stopIfBlocked);
  stopIfBlocked();
  const timeoutMs =
    toolNamed(state, call.name)?.rules.timeout_ms ?? (isRemote(call.runner) ? limits.remoteCallMs : undefined);
  using _timer = timeoutMs
    ? setTimeout(stop.resolve, timeoutMs, { rule: "timeout", reason: `it ran past ${timeoutMs} ms` })
    : undefined;

  const waiting = new AbortController();
  const abandon = () => waiting.abort();
  started.signal.addEventListener("abort", abandon, { once: true });
  const log: StartedCall["log"] = async (fact, marks) =>
    started.log(await screened(gateway, started, fact, marks), marks);
  const trace = gateway.traceOf?.(started, call.id);
  const running = source.execute({ ...started, log, trace, signal: waiting.signal }).then((end) => ({ end }));
  const first = await Promise.race([running, stop.promise]);
  if ("end" in first) return first;
  abandon();
  return { end: withNotes(await source.cancel(started), [`The call was stopped, as ${first.reason}.`]), cut: first };
}

async function finished(gateway: GatewayParts, started: StartedCall, given: CallEnd, cut?: Cut): Promise<Fact[]> {
  const { state, call } = started;
  const isFromAfar = isRemote(call.runner) || call.runner === "a2a";
  const end = isFromAfar ? await scrubbed(gateway, started, given) : gateway.gate.clean(given);
  const marks = withMarks(marksOfTool(state, call), end.marks);
  const judged = await judge(gateway, started, { content: end.content, is_error: end.is_error || !!cut }, marks);
  const blocked = judged.objection?.action === "block" ? judged.objection : undefined;
  const fact: Fact = {
    type: "tool.finished",
    call_id: call.id,
    runner: call.runner,
    result: blocked ? withheldResult(blocked.reason) : judged.subject.result,
    rule: (blocked ?? cut)?.rule,
    marks: marks.length > 0 ? marks : undefined,
    egress: end.egress,
    sandbox_id: end.touched ? sandboxOf(state.settings, call)?.id : undefined,
    wrote: end.wrote,
    artifacts: blocked ? undefined : end.artifacts,
  };
  const facts = [...(end.asides ?? []), fact, ...recordOf("after_tool", judged)];
  return judged.objection || judged.rewrittenBy.length > 0 ? gateway.gate.clean(facts) : facts;
}

async function judge(gateway: GatewayParts, started: StartedCall, result: ToolResult, marks: readonly Mark[]) {
  const { state, call } = started;
  const scene = { ...sceneOf(started), marks: withMarks(state.exposure.marks, marks), resultMarks: marks };
  return runChain(await gateway.interceptors.at("after_tool", scene), { name: call.name, input: call.input, result });
}

/** Progress is stored and shown, so it passes all that a result would. */
async function screened(
  gateway: GatewayParts,
  started: StartedCall,
  given: FactOf<"delegation.progressed">,
  marks: readonly Mark[],
): Promise<typeof given> {
  const fact = await scrubbed(gateway, started, given);
  if (!fact.delegation.progress) return fact;
  const { objection, subject } = await judge(gateway, started, textResult(fact.delegation.progress), marks);
  const progress = objection?.action === "block" ? null : gateway.gate.clean(plainText(subject.result.content));
  return { ...fact, delegation: { ...fact.delegation, progress } };
}

export function withheldResult(reason: string) {
  return errorResult(`The call ran, and its result is withheld: ${reason}.`);
}

/** What has come over the network, without any secret that may have been sent there. */
export async function scrubbed<T>({ vaults, gate }: GatewayParts, context: Context, value: T): Promise<T> {
  return gate.clean(new TextGate(await vaults.secretsOf(holderOf(context))).clean(value));
}

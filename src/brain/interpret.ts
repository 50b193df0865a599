import assert from "node:assert";
import { setImmediate } from "node:timers/promises";
import type { Call, Ending, RunEvent } from "../plan/calls.ts";
import { parsePlan } from "../plan/parse.ts";
import { Run } from "../plan/run.ts";
import { inputProblem } from "../policy/schema.ts";
import { newEntryId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { joined, type Provenance } from "../protocol/provenance.ts";
import { isBlank, isLonger } from "../protocol/text.ts";
import { planLanguage, type RunEnding } from "../protocol/workflows.ts";
import type { ThreadState } from "../session/state.ts";
import { answerInput, answerTool } from "../session/threads/answer.ts";
import { failure, resultText, runEnd } from "../session/workflows/run.ts";
import type { RunState } from "../session/workflows/state.ts";
import { deedOf } from "../tools/parts.ts";
import type { PlannedCall } from "../tools/review.ts";
import { overQuota } from "./quota.ts";
import type { Outcome, Performer } from "./world.ts";

/** Takes a plan as far as its outcomes let it go. That changes nothing outside, so it needs no intent. */

interface Progress {
  readonly events: readonly RunEvent[];
  readonly ending?: RunEnding;
}

export async function interpret(performer: Performer): Promise<Outcome[]> {
  const { world, state } = performer;
  const { run } = state.turn;
  assert(run, "only a run is interpreted");
  const { events, ending } = await progressOf(performer, run);
  const { run_id, outcomes } = run;
  const entries: Outcome[] = [{ fact: { type: "workflow.advanced", run_id, outcomes: outcomes.length } }];
  const open = [...run.open];
  const calls: PlannedCall[] = [];
  const openCalls = async () => {
    if (calls.length === 0) return;
    const id = newEntryId();
    const context = { ...performer, state: performer.latest() };
    const { parts, records } = await world.gateway.reviewPlanned(context, id, calls.splice(0));
    entries.push({ id, fact: { type: "harness.replied", parts } }, ...records.map((fact) => ({ fact })));
  };

  for (const event of events) {
    if (event.type === "call") {
      // A run that has ended has no use for the calls that its other branches were making.
      if (!ending) calls.push(planned(event.call, run.provenance.source));
      continue;
    }
    await openCalls();
    const phase = run.phases.indexOf(world.gate.clean(event.name));
    if (event.type === "phase_entered") {
      const id = newEntryId();
      open.push({ phase, started_id: id });
      entries.push({ id, fact: { type: "workflow.phase_started", run_id, phase } });
    } else {
      const left = open.splice(
        open.findLastIndex((each) => each.phase === phase),
        1,
      );
      entries.push(...left.map((each) => ({ fact: { type: "workflow.phase_ended", run_id, ...each } as const })));
    }
  }
  await openCalls();
  if (ending) entries.push(...said(ending), ...runEnd({ run_id, open }, ending).map((fact) => ({ fact })));
  return world.gate.clean(entries);
}

async function progressOf(performer: Performer, run: RunState): Promise<Progress> {
  const { world, state, signal } = performer;
  const ended = (message: string) => ({ events: [], ending: failure("unknown_error", message) });
  const blocked = world.blocks.against(deedOf(performer));
  if (blocked) return ended(`The run was ended: ${blocked}.`);
  const over = await overQuota(performer);
  if (over) return ended(`The run was ended (${over.kind}). ${over.message}`);
  if (run.language !== planLanguage)
    return ended(`The run began in version ${run.language} of the plan language, and this is version ${planLanguage}.`);
  try {
    const { events, ending } = await advanced(performer, run);
    return { events, ending: ending && (await endingOf(state, run, ending)) };
  } catch (error) {
    signal.throwIfAborted();
    // Asking again would only fail again, and the session would take no more messages.
    return ended(`The run could not be interpreted (${error instanceof Error ? error.name : "unknown"}).`);
  }
}

/** Gives a machine the outcomes that it lacks, and keeps the events that the log lacks. */
async function advanced({ machines, state: { thread }, signal }: Performer, run: RunState) {
  const { run_id: runId, taken, outcomes } = run;
  const kept = machines.get(thread);
  // If this effect is abandoned, the machine is ahead of the log.
  machines.delete(thread);
  const isKept = kept?.runId === runId && kept.taken === taken;
  const machine = isKept ? kept.machine : newMachine(run);
  let sliceEnd = machine.steps + limits.planSliceSteps;
  const events: RunEvent[] = [];
  for (let given = isKept ? kept.taken + 1 : 0; given <= outcomes.length && !machine.ending; given++) {
    const outcome = outcomes[given - 1];
    if (outcome) machine.settle(outcome.index, outcome);
    while (machine.advance(sliceEnd - machine.steps) === "busy") {
      await setImmediate(undefined, { signal });
      sliceEnd = machine.steps + limits.planSliceSteps;
    }
    const made = machine.takeEvents();
    if (taken === null || given > taken) for (const event of made) events.push(event);
  }
  const first = events.find((event) => event.type === "call");
  assert(!first || first.call.index === run.calls, "a replay makes the calls that were logged");
  if (!machine.ending) machines.set(thread, { runId, taken: outcomes.length, machine });
  return { events, ending: machine.ending };
}

function newMachine({ source, input, provenance, at }: RunState): Run {
  const result = parsePlan(source);
  assert(result.ok, "a plan is checked before it is run");
  return new Run(result.plan, { input, provenance: provenance.input, at });
}

function planned({ kind, name, input, index, line, phase, ...call }: Call, source: Provenance): PlannedCall {
  const each = Object.entries(call.arguments).map(([key, provenance]) => [key, joined(provenance, source)] as const);
  return {
    name: kind === "tool" ? name : kind === "ask" ? "ask_user" : `plan.${kind}`,
    input,
    site: { index, line, phase, control: joined(call.control, source), arguments: Object.fromEntries(each) },
  };
}

async function endingOf({ spec }: ThreadState, run: RunState, ending: Ending): Promise<RunEnding> {
  const provenance = joined(ending.provenance, run.provenance.source);
  if (!ending.ok) {
    const { line, column, message, safeMessage: safe_message } = ending;
    const error = { type: "program_error", message: `The plan failed at line ${line}, column ${column}.` } as const;
    return { type: "error", error, failure: { line, column, message, safe_message, provenance } };
  }
  const { value } = ending;
  if (isLonger(resultText(value), limits.mailCharsMax))
    return failure("program_error", `The plan's result is longer than ${limits.mailCharsMax} characters.`);
  const misfit =
    spec?.answer && (await inputProblem(answerTool(spec.answer).input_schema, answerInput(spec.answer, value)));
  return misfit
    ? failure("program_error", "The plan's result does not fit the schema that it was asked for.")
    : { type: "completed", value, provenance };
}

/** A result is the agent's message. A plan that returns nothing says nothing. */
function said(ending: RunEnding): Outcome[] {
  const text = ending.type === "completed" && ending.value !== null ? resultText(ending.value) : "";
  return isBlank(text) ? [] : [{ fact: { type: "harness.replied", parts: [{ type: "text", text }] } }];
}

import type { Interceptors } from "../../../interceptors/interceptors.ts";
import { errorResult, withNotes } from "../../../protocol/content.ts";
import type { CallResult } from "../../../protocol/hand.ts";
import type { SessionRef } from "../../../protocol/ids.ts";
import { KeyedMutex } from "../../../protocol/keyed-mutex.ts";
import { mainSandbox, type SandboxRef } from "../../../protocol/sandbox.ts";
import { withMarks } from "../../../protocol/trust.ts";
import type { Sandboxes } from "../../../sandboxes/sandboxes.ts";
import { sandboxOf } from "../../../session/tools/offered.ts";
import type { CallEnd, Held, StartedCall } from "../../source.ts";
import type { HandSource } from "../source.ts";
import { type Ask, Cloning } from "./cloning.ts";
import { newsOf } from "./news.ts";

/** What one brain knows of its session's clones. */
interface Known {
  /** By repository: the making of the sandbox, and the token, with which it was last seen to. */
  readonly seen: Map<string, string>;
  /** By call. */
  readonly clonings: Map<string, Cloning>;
}

/** A background process has made a write that waits for approval, and a step was the call that was running. */
class StepHeld extends Error {
  readonly held: Held;

  constructor(held: Held) {
    super("a write is held");
    this.held = held;
  }
}

function unheld(end: CallEnd | Held | null): CallEnd | null {
  if (end && "held" in end) throw new StepHeld(end);
  return end;
}

/**
 * Clones a session's repositories before a call in its main sandbox. The sandbox's files are the only record of what is
 * cloned, which keeps it true after a rebuild, a fork or a rewind. A brain looks once for each making of the sandbox.
 */
export function cloningFirst(
  source: HandSource,
  { sandboxes, interceptors }: { sandboxes: Sandboxes; interceptors: Interceptors },
): HandSource {
  const brains = new WeakMap<SessionRef, Known>();
  const mutex = new KeyedMutex();

  function knownOf({ session }: StartedCall): Known {
    const known = brains.get(session) ?? { seen: new Map(), clonings: new Map() };
    brains.set(session, known);
    return known;
  }

  function cloningOf(started: StartedCall): Cloning {
    const { clonings } = knownOf(started);
    const cloning = clonings.get(started.call.id) ?? new Cloning();
    clonings.set(started.call.id, cloning);
    return cloning;
  }

  const recall: Ask = (step) => source.attach(step).then(unheld);
  const stop: Ask = (step) => source.cancel(step).then((result) => (result.is_error ? null : result));

  async function clone(started: StartedCall, sandbox: SandboxRef): Promise<void> {
    const { seen } = knownOf(started);
    const run: Ask = (step) => source.execute(step, sandbox).then(unheld);
    for (const repository of repositoriesFor(started)) {
      const stamp = `${sandbox.instance} ${repository.updated_at}`;
      if (seen.get(repository.id) === stamp) continue;
      const hasTried = await cloningOf(started).follow(started, repository, recall, run);
      if (hasTried && !started.signal.aborted) seen.set(repository.id, stamp);
    }
  }

  /** For a call that this brain may not have seen begin. */
  async function recalled(started: StartedCall, result: CallEnd, ask: Ask): Promise<CallEnd> {
    for (const repository of repositoriesFor(started)) await cloningOf(started).follow(started, repository, ask);
    return told(started, result);
  }

  /** The call answers for its cloning: for its notes, requests, marks and checkpoint. */
  async function told(started: StartedCall, result: CallEnd): Promise<CallEnd> {
    const { session, state, call } = started;
    const cloning = brains.get(session)?.clonings.get(call.id);
    const sandbox = sandboxOf(state.settings, call);
    if (!cloning || !sandbox) return result;
    const reports = [...cloning.reports.values()];
    const news = await Promise.all(
      reports.map((each) => newsOf(each.repository, each.report, { interceptors, session })),
    );
    const hasCloned = reports.some(({ report }) => report.type === "cloned");
    if (hasCloned && !result.touched) {
      // If this fails, the checkpoint is logged as lost, and the next one covers it.
      const ref = { tenant: session.tenant, id: sandbox.id };
      await sandboxes.capture(ref, call.id, session);
    }
    const steps = [...cloning.results.values()];
    const all: CallResult[] = [...steps, result];
    // The hand says some things only once, such as that the sandbox was rebuilt.
    const content = [...result.content, ...steps.flatMap((step) => step.content.slice(1))];
    const egress = all.flatMap((each) => each.egress ?? []);
    const warnings = news.flatMap((each) => each.warnings);
    return {
      ...withNotes(
        { ...result, content },
        news.flatMap(({ notes }) => notes),
      ),
      ...(egress.length > 0 && { egress }),
      marks: all.reduce((marks, each) => withMarks(marks, each.marks), result.marks ?? []),
      touched: result.touched || hasCloned,
      asides: [...warnings.map((warning) => ({ type: "session.warned", warning }) as const), ...(result.asides ?? [])],
    };
  }

  return {
    ...source,
    async execute(started, sandbox) {
      if (repositoriesFor(started).length === 0) return source.execute(started, sandbox);
      try {
        await mutex.run(started.session.id, () => clone(started, sandbox));
      } catch (error) {
        if (error instanceof StepHeld) return error.held;
        throw error;
      }
      if (started.signal.aborted) return errorResult("The call was stopped before it began.");
      const end = await source.execute(started, sandbox);
      return "held" in end ? end : told(started, end);
    },
    async attach(started) {
      const end = await source.attach(started);
      return !end || "held" in end ? end : recalled(started, end, recall);
    },
    cancel: async (started) => recalled(started, await source.cancel(started), stop),
    forget(session, callIds) {
      const clonings = brains.get(session)?.clonings;
      const steps = callIds.flatMap((id) => [...(clonings?.get(id)?.asked ?? [])]);
      for (const id of callIds) clonings?.delete(id);
      source.forget(session, [...callIds, ...steps]);
    },
  };
}

function repositoriesFor({ state: { settings }, call }: StartedCall) {
  return settings.repositories.length > 0 && sandboxOf(settings, call)?.name === mainSandbox
    ? settings.repositories
    : [];
}

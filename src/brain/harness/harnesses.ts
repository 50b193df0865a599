import { isPromise } from "node:util/types";
import { z } from "zod";
import { inTime, isOutOfTime } from "../../policy/in-time.ts";
import { describeProblem, messageOf, OperatorError } from "../../protocol/errors.ts";
import type { Harness, HarnessView } from "../../protocol/harness.ts";
import { limits } from "../../protocol/limits.ts";
import type { Layout } from "../../protocol/model-request.ts";
import type { Report } from "../../protocol/output.ts";
import { toolName } from "../../protocol/rules.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import type { Choice } from "../../session/actions.ts";
import { reAct } from "../../session/harness.ts";
import type { ThreadState } from "../../session/state.ts";
import type { Situated } from "../../tools/parts.ts";
import { layoutOf, Misstep, moveOf } from "./answers.ts";
import { frozen, harnessView } from "./view.ts";

type Failed = Choice & { type: "fail" };

const code = z.function().optional();
const initial = z.unknown().refine(isCloneable, "must be a value that structuredClone accepts").optional();
const declaration = z.strictObject({ name: toolName, initial, evolve: code, decide: code, context: code });

function isCloneable(value: unknown): boolean {
  try {
    structuredClone(value);
    return true;
  } catch {
    return false;
  }
}

/** The program's own harnesses. Their code runs here alone, and whatever it does comes out as a move, a layout or a failure. */
export class Harnesses {
  readonly #byName = new Map<string, Harness>();
  readonly #gate: TextGate;
  readonly #report: Report;
  /** A harness's state, by the last entry that is folded into it. Only a cache: the log holds entries, and never state. */
  readonly #folded = new WeakMap<object, { state: unknown }>();

  constructor(harnesses: readonly Harness[], gate: TextGate, report: Report) {
    for (const [index, harness] of harnesses.entries()) {
      const { error } = declaration.safeParse(harness);
      if (error) throw new OperatorError(`harnesses[${index}]: ${describeProblem(error, "the harness")}`);
      if (this.#byName.has(harness.name)) throw new OperatorError(`harnesses: two are named ${harness.name}`);
      this.#byName.set(harness.name, harness);
    }
    this.#gate = gate;
    this.#report = report;
  }

  get names(): string[] {
    return [...this.#byName.keys()];
  }

  choose(situated: Situated): Choice {
    const { state } = situated;
    const usual = reAct(state);
    return this.#consult(situated, (harness, view) => {
      if (!harness.decide) return usual;
      const move = guarded("decide", () => moveOf(synchronous(harness.decide?.(view, usual)), state, this.#gate));
      // An entry that could not be folded would fail every later turn.
      if (move.type === "append") evolved(harness, view.state, [move]);
      return move;
    });
  }

  /** No layout is the usual one. */
  layOut(situated: Situated): { type: "laid_out"; layout?: Layout } | Failed {
    return this.#consult(situated, (harness, view) => {
      if (!harness.context) return { type: "laid_out" };
      const layout = guarded("context", () =>
        layoutOf(synchronous(harness.context?.(view)), situated.state, this.#gate),
      );
      return { type: "laid_out", layout };
    });
  }

  #consult<const Answer>(situated: Situated, question: (harness: Harness, view: HarnessView) => Answer) {
    const name = situated.state.settings.agent.drover.harness ?? "";
    const failed = (why: string): Failed => ({
      type: "fail",
      error: { kind: "harness", message: this.#gate.clean(clip(`The harness ${name} ${why}`, limits.errorCharsMax)) },
    });
    const harness = this.#byName.get(name);
    if (!harness) return failed("is not on this server. The session goes on with a server that has it.");
    try {
      return question(harness, harnessView(situated, this.#stateOf(harness, situated.state)));
    } catch (error) {
      // The client is told the message, and the program's author needs the stack.
      if (error instanceof Error && error.cause) this.#report(error.cause);
      return failed(`failed: ${messageOf(error)}.`);
    }
  }

  #stateOf(harness: Harness, { appended }: ThreadState): unknown {
    const index = appended.findLastIndex((held) => this.#folded.has(held));
    const [known, last] = [appended[index], appended.at(-1)];
    const from = known ? this.#folded.get(known)?.state : structuredClone(harness.initial);
    const state = evolved(harness, from, appended.slice(index + 1));
    if (known) this.#folded.delete(known);
    if (last) this.#folded.set(last, { state });
    return state;
  }
}

/** One deadline for all the entries, so that many slow ones cannot hold the process either. */
function evolved(harness: Harness, from: unknown, appended: ThreadState["appended"]): unknown {
  if (!harness.evolve || appended.length === 0) return from;
  return guarded("evolve", () =>
    appended.reduce((state, { entry }) => synchronous(harness.evolve?.(state, frozen(entry))), frozen(from)),
  );
}

/** A function that could yield could also loop where no deadline reaches it. */
function synchronous(answer: unknown): unknown {
  if (!isPromise(answer)) return answer;
  answer.catch(() => {});
  throw new Misstep("returned a promise, and must be synchronous");
}

/** Runs one of a harness's functions. Whatever goes wrong is thrown in words that name it. */
function guarded<Result>(part: "evolve" | "decide" | "context", work: () => Result): Result {
  try {
    return inTime(limits.harnessCallMs, work);
  } catch (error) {
    if (error instanceof Misstep) throw new Error(`its ${part} ${error.message}`);
    if (isOutOfTime(error)) throw new Error(`its ${part} ran for over ${limits.harnessCallMs} ms`);
    throw new Error(`its ${part} threw ${JSON.stringify(messageOf(error))}`, { cause: error });
  }
}

import assert from "node:assert";
import { limits } from "../protocol/limits.ts";
import { clean, joined, type Provenance } from "../protocol/provenance.ts";
import { startOf } from "../protocol/text.ts";
import { Branch, invoke, type Request, type Task, type World } from "./branch.ts";
import type { Ending, Outcome, RunEvent } from "./calls.ts";
import { fromJson, toJson, toText } from "./convert.ts";
import { bytes, Meter, within } from "./meter.ts";
import type { Plan } from "./parse.ts";
import { runFunction, runProgram } from "./statements.ts";
import { type Node, positionOf } from "./syntax.ts";
import { Taints } from "./taints.ts";
import { derived, Halt, isDict, nothing, Thrown, type Value } from "./values.ts";

export type RunStatus = "busy" | "waiting" | "ended";

/** `provenance` is that of `input`, and `at` is in milliseconds. */
export type Start = Readonly<{ input: unknown; provenance: Provenance; at: number }>;

/** A branch as the scheduler sees it. */
type Fiber = {
  readonly branch: Branch;
  /** A task for each function that is being run, the innermost last. */
  readonly stack: Task[];
  /** How many calls deep its first task is. */
  readonly depth: number;
  readonly fork: Fork | undefined;
  /** Gives or throws what the innermost task is waiting for. */
  resume: () => Value;
  ending?: Value | Thrown;
};

/** One use of `parallel`. */
type Fork = { readonly parent: Fiber; readonly node: Node; readonly began: number; fibers: Fiber[]; running: number };

type Waiter = Readonly<{ fiber: Fiber; request: Extract<Request, { type: "call" }> }>;

const rethrow = (thrown: Thrown) => (): Value => {
  throw thrown;
};

/**
 * One run of a plan. Branches take turns only where they wait, and an outcome is taken only when none can go on. So
 * what a run does depends on its outcomes and their order alone, and it resumes by being given them again.
 */
export class Run {
  readonly #world: World;
  readonly #ready: Fiber[] = [];
  readonly #queued: Waiter[] = [];
  readonly #open = new Map<number, Waiter>();
  readonly #settled = new Map<number, Outcome>();
  #current: Fiber | undefined;
  #calls = 0;
  #branches = 0;
  #ending: Ending | undefined;

  constructor({ code }: Plan, { input, provenance, at }: Start) {
    const meter = new Meter();
    const taints = new Taints(code, meter);
    const world: World = {
      code,
      meter,
      taints,
      events: [],
      input: nothing,
      now: at,
      phasesEntered: 0,
      sharedUntil: 0,
      pauseAt: 0,
    };
    const branch = new Branch(world);
    function* main(): Task {
      world.input = derived(fromJson(branch, input, "input"), provenance);
      return yield* runProgram(branch);
    }
    this.#world = world;
    this.#ready.push({ branch, stack: [main()], depth: 0, fork: undefined, resume: () => nothing });
  }

  /** Set once `advance` has said "ended". Calls that are still open then are abandoned. */
  get ending(): Ending | undefined {
    return this.#ending;
  }

  get steps(): number {
    return this.#world.meter.steps;
  }

  /** Runs for about this many steps. "waiting" means that nothing more happens until a call is settled. */
  advance(sliceSteps: number = limits.planSliceSteps): RunStatus {
    this.#world.pauseAt = this.steps + Math.max(sliceSteps, 1);
    while (!this.#ending) {
      if (this.steps >= this.#world.pauseAt) return "busy";
      const fiber = this.#current ?? this.#ready.shift() ?? this.#takeOutcome();
      if (!fiber) return "waiting";
      try {
        if (fiber !== this.#current) this.#taintRaces(fiber.fork);
        this.#current = fiber;
        this.#step(fiber);
      } catch (error) {
        if (!(error instanceof Halt)) throw error;
        const { branch } = fiber;
        const { message } = error;
        const provenance = joined(branch.control, this.#world.taints.clock);
        this.#ending = { ok: false, ...positionOf(branch.node), message, safeMessage: message, provenance };
      }
    }
    return "ended";
  }

  /** The calls and phase events since this was last asked, in order. */
  takeEvents(): RunEvent[] {
    return this.#world.events.splice(0);
  }

  /** Gives an open call its outcome, which `advance` then acts on. */
  settle(index: number, outcome: Outcome): void {
    assert(this.#open.has(index) && !this.#settled.has(index), `call ${index} is not open`);
    this.#settled.set(index, outcome);
  }

  #takeOutcome(): Fiber | undefined {
    const [next] = this.#settled;
    if (!next) return undefined;
    const [index, outcome] = next;
    const waiter = this.#open.get(index);
    assert(waiter);
    this.#settled.delete(index);
    this.#open.delete(index);
    this.#world.now = Math.max(this.#world.now, outcome.at);
    this.#world.taints.add("clock", outcome.provenance);
    this.#openCalls();
    waiter.fiber.resume = () => waiter.request.resume(outcome);
    return waiter.fiber;
  }

  #openCalls(): void {
    for (const waiter of this.#queued.splice(0, limits.planOpenCallsMax - this.#open.size)) {
      const index = this.#calls++;
      this.#open.set(index, waiter);
      this.#world.events.push({ type: "call", call: { index, ...waiter.request.call } });
    }
  }

  /** What branches share and change depends on which got there first, and so on all that had a say in the timing. */
  #taintRaces(innermost: Fork | undefined): void {
    const { taints, sharedUntil } = this.#world;
    const { clock } = taints;
    if (clock === clean) return;
    for (let fork = innermost; fork; fork = fork.parent.fork) {
      taints.addWritesOf(fork.node, clock, Math.max(fork.began, sharedUntil));
    }
  }

  /** Runs the innermost task until it ends or needs something. */
  #step(fiber: Fiber): void {
    const task = fiber.stack.at(-1);
    assert(task);
    const given = attempt(fiber.resume);
    fiber.resume = () => nothing;
    const next = attempt(() => (given instanceof Thrown ? task.throw(given) : task.next(given)));
    if (next instanceof Thrown) this.#finish(fiber, next);
    else if (next.done) this.#finish(fiber, next.value);
    else this.#serve(fiber, next.value);
  }

  #serve(fiber: Fiber, request: Request): void {
    switch (request.type) {
      case "pause":
        return;
      case "invoke":
        within("planCallDepthMax", fiber.depth + fiber.stack.length, "functions called within each other");
        fiber.stack.push(runFunction(fiber.branch, request.callee, request.args));
        return;
      case "call":
        within("planCallsMax", this.#calls + this.#queued.length + 1, "calls");
        this.#queued.push({ fiber, request });
        this.#openCalls();
        this.#current = undefined;
        return;
      case "parallel":
        this.#fork(fiber, request.callees);
        this.#current = undefined;
    }
  }

  #fork(parent: Fiber, callees: readonly Value[]): void {
    this.#branches += callees.length;
    within("planBranchesMax", this.#branches, "branches at once");
    this.#world.meter.allocate(callees.length * bytes.branch);
    const fork: Fork = { parent, node: parent.branch.node, began: this.steps, fibers: [], running: callees.length };
    fork.fibers = callees.map((callee) => {
      const branch = new Branch(this.#world, parent.branch);
      const stack = [branch.run(fork.node, startBranch(branch, callee), derived)];
      return { branch, stack, depth: parent.depth + parent.stack.length - 1, fork, resume: () => nothing };
    });
    this.#ready.push(...fork.fibers);
  }

  #finish(fiber: Fiber, ending: Value | Thrown): void {
    fiber.stack.pop();
    if (fiber.stack.length > 0) {
      fiber.resume = ending instanceof Thrown ? rethrow(ending) : () => ending;
      return;
    }
    this.#current = undefined;
    fiber.ending = ending;
    if (!fiber.fork) this.#ending = conclude(fiber.branch, ending);
    else if (--fiber.fork.running === 0) this.#join(fiber.fork);
  }

  #join(fork: Fork): void {
    const { parent, fibers } = fork;
    this.#taintRaces(fork);
    this.#branches -= fibers.length;
    this.#world.meter.release(fibers.length * bytes.branch);
    parent.resume = () => {
      for (const { branch } of fibers) parent.branch.doubt(branch.control);
      const results = fibers.map(({ ending = nothing }) => (ending instanceof Thrown ? rethrow(ending)() : ending));
      return parent.branch.list(results);
    };
    this.#ready.push(parent);
  }
}

function* startBranch(branch: Branch, callee: Value): Task {
  branch.look(callee);
  return yield* invoke(callee, []);
}

function attempt<Result>(act: () => Result): Result | Thrown {
  try {
    return act();
  } catch (error) {
    if (error instanceof Thrown) return error;
    throw error;
  }
}

function conclude(branch: Branch, ending: Value | Thrown): Ending {
  if (!(ending instanceof Thrown)) {
    const value = toJson(branch, ending) ?? null;
    return { ok: true, value, provenance: branch.control };
  }
  const { value, position } = ending;
  const isRecord = isDict(value.data) && !value.data.isError;
  const text = isRecord ? JSON.stringify(toJson(branch, value)) : toText(branch, value);
  const message = startOf(text, limits.planMessageCharsMax);
  const provenance = branch.control;
  const safeMessage = provenance.marks.length > 0 || provenance.readers ? ending.safeMessage : message;
  return { ok: false, ...position, message, provenance, safeMessage };
}

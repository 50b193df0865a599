import { errorResult } from "../../protocol/content.ts";
import { delegationToolInputs } from "../../protocol/delegation.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { interruptedReason } from "../../session/calls.ts";
import { Trail } from "../outward.ts";
import type { Aside, CallEnd, Context, Parked, StartedCall } from "../source.ts";
import { cancel } from "./cancel.ts";
import { cardCache, readCards } from "./card.ts";
import { delegate } from "./delegate.ts";
import { findAgents } from "./directory.ts";
import { type DelegationParts, Job } from "./job.ts";

/** All that needs the A2A SDK. */
export class A2aClient {
  readonly #parts: DelegationParts;
  readonly #cards = cardCache();
  /** A job may know of a task before the log does. */
  readonly #jobs = new WeakMap<ToolCall, Job>();

  constructor(parts: DelegationParts) {
    this.#parts = parts;
  }

  async execute(started: StartedCall): Promise<CallEnd | Parked> {
    const { call } = started;
    if (isSearch(call))
      return findAgents(this.#reach(started), delegationToolInputs.find_remote_agents.parse(call.input).skill);
    const job = new Job(this.#parts, this.#cards, started);
    this.#jobs.set(call, job);
    const end = await delegate(job);
    if (!started.signal.aborted) this.#jobs.delete(call);
    return end;
  }

  async cancel(started: StartedCall): Promise<CallEnd> {
    if (isSearch(started.call)) return errorResult(interruptedReason);
    return cancel(this.#jobs.get(started.call) ?? new Job(this.#parts, this.#cards, started), "The call was cut off.");
  }

  readCards(context: Context): Promise<Aside[]> {
    return readCards(this.#reach(context), this.#cards);
  }

  #reach(context: Context) {
    return { parts: this.#parts, context, trail: new Trail() };
  }
}

function isSearch({ name }: ToolCall): boolean {
  return name === "find_remote_agents";
}

import { errorResult, withNotes } from "../protocol/content.ts";
import { diskFullMessage, isDiskFull, messageOf } from "../protocol/errors.ts";
import type { CallHeld, CallOutcome, CallResult, HandRequestOf, Lending } from "../protocol/hand.ts";
import { type SessionRef, sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Journal } from "./journal.ts";

export interface PreparedCall {
  run(signal: AbortSignal): Promise<CallResult>;
  /** In place of `run`. */
  abandon(): Promise<void>;
  /** Takes what its session lends now, which may answer a write that is held. */
  renew(lending: Lending): void;
  /** Resolves once a write is held that has no answer. */
  held(): Promise<CallHeld>;
}

/** Asked only for a call that is new. If it throws, the call is not recorded, and may be sent again. */
export type PrepareCall = (request: HandRequestOf<"execute">) => PreparedCall;

interface LiveCall {
  readonly session: string;
  readonly prepared: PreparedCall;
  readonly outcome: Promise<CallOutcome>;
  readonly controller: AbortController;
}

/** Runs each call at most once, however often and by whomever it is asked for. */
export class Calls {
  readonly #journal: Journal;
  readonly #prepare: PrepareCall;
  /** Calls that are running, or whose result the journal had no room for. */
  readonly #live = new Map<string, LiveCall>();
  #isInterrupted = false;

  constructor(journal: Journal, prepare: PrepareCall) {
    this.#journal = journal;
    this.#prepare = prepare;
  }

  async execute(request: HandRequestOf<"execute">): Promise<CallOutcome | CallHeld> {
    const known = this.#known(request);
    if (known) return rejoin(known, request);
    const session = sessionKey(request.session);
    const controller = new AbortController();
    const prepared = this.#prepare(request);
    const outcome = this.#start(session, request, prepared, controller.signal);
    this.#live.set(`${session}/${request.call_id}`, { session, prepared, outcome, controller });
    return Promise.race([outcome, prepared.held()]);
  }

  async attach(request: HandRequestOf<"attach">): Promise<CallOutcome | CallHeld | null> {
    const known = this.#known(request);
    return known ? rejoin(known, request) : null;
  }

  async cancel(request: HandRequestOf<"cancel">): Promise<CallOutcome> {
    const known = this.#known(request);
    if (known && "status" in known) return known;
    known?.controller.abort();
    if (known) return known.outcome;
    // Remembered, in case the `execute` is still on its way.
    this.#journal.put(sessionKey(request.session), request.call_id, { status: "cancelled" });
    return { status: "cancelled" };
  }

  /** The brain has these outcomes in its log. */
  forget(ref: SessionRef, callIds: readonly string[]): void {
    const session = sessionKey(ref);
    for (const callId of callIds) {
      this.#live.delete(`${session}/${callId}`);
      this.#journal.remove(session, callId);
    }
  }

  /** Stops a session's calls and accepts no more of them. */
  async retire(ref: SessionRef): Promise<void> {
    const session = sessionKey(ref);
    const live = [...this.#live].filter(([, call]) => call.session === session);
    for (const [, call] of live) call.controller.abort();
    for (const [key, call] of live) await call.outcome.finally(() => this.#live.delete(key));
    this.#journal.retire(session);
  }

  get running(): number {
    return this.#live.size;
  }

  /** For a hand that must go. `halt` ends the commands, and a module's tool, which outlives that, is then cancelled. */
  async interrupt(halt: () => Promise<void>): Promise<void> {
    this.#isInterrupted = true;
    await halt();
    const cancel = () => this.#live.forEach(({ controller }) => controller.abort());
    using _ = setTimeout(cancel, limits.killGraceMs);
    await this.settled();
  }

  /** Resolves when the calls that are now running have ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#live.values().map((call) => call.outcome));
  }

  /** An outcome for a call that is over, and undefined for one that never began. */
  #known(request: HandRequestOf<"execute" | "attach" | "cancel">): CallOutcome | LiveCall | undefined {
    const session = sessionKey(request.session);
    if (!this.#journal.admit(session, request.epoch)) return { status: "stale" };
    if (request.journal !== this.#journal.id) return { status: "unknown" };
    return this.#live.get(`${session}/${request.call_id}`) ?? this.#journal.find(session, request.call_id);
  }

  async #start(
    session: string,
    request: HandRequestOf<"execute">,
    prepared: PreparedCall,
    signal: AbortSignal,
  ): Promise<CallOutcome> {
    try {
      // Should the hand die from here on, this is what the next one finds.
      this.#journal.put(session, request.call_id, { status: "unknown" });
      await this.#journal.sync();
    } catch (error) {
      await prepared.abandon();
      const cause = isDiskFull(error) ? diskFullMessage : messageOf(error);
      return { status: "finished", result: errorResult(`The call was not run, as it could not be recorded. ${cause}`) };
    }
    const result = await prepared.run(signal);
    const notes = this.#isInterrupted && result.is_error ? ["The call was stopped, as its hand is shutting down."] : [];
    const outcome: CallOutcome = { status: "finished", result: withNotes(result, notes) };
    try {
      this.#journal.put(session, request.call_id, outcome);
      this.#live.delete(`${session}/${request.call_id}`);
    } catch {
      // The disk is full. The outcome stays in memory until the brain has it.
    }
    return outcome;
  }
}

async function rejoin(known: CallOutcome | LiveCall, lending: Lending): Promise<CallOutcome | CallHeld> {
  if ("status" in known) return known;
  if (lending.egress !== undefined) known.prepared.renew(lending);
  return Promise.race([known.outcome, known.prepared.held()]);
}

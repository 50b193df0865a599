import assert from "node:assert";
import type { Message, Task, TaskStatus } from "@a2a-js/sdk";
import type { ToolResult } from "../../protocol/content.ts";
import { type DelegationRecord, type DelegationState, marksOfPeer, type Peer } from "../../protocol/delegation.ts";
import { limits } from "../../protocol/limits.ts";
import { isBlank, isLonger } from "../../protocol/text.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import type { HandoffParts } from "../../sandboxes/handoff/parts.ts";
import type { Sandboxes } from "../../sandboxes/sandboxes.ts";
import { delegationOfCall } from "../../session/delegation/kept.ts";
import type { Vaults } from "../../vault/vaults.ts";
import { excerpt, type OutwardParts, Trail } from "../outward.ts";
import type { CallEnd, Parked, StartedCall } from "../source.ts";
import type { CardCache } from "./card.ts";
import { Unacceptable } from "./failures.ts";
import type { Reach } from "./http.ts";
import { Link } from "./link.ts";
import { type Order, orderOf } from "./order.ts";
import { textOf } from "./status.ts";

export interface DelegationParts extends OutwardParts, HandoffParts {
  readonly vaults: Pick<Vaults, "bearerFor" | "renew" | "secretsOf" | "signingKey">;
  readonly sandboxes: Sandboxes;
  now(): number;
}

/** One stretch of attention to a call, from where the log left it until it ends or is parked. */
export class Job implements Reach {
  readonly parts: DelegationParts;
  readonly context: StartedCall;
  readonly cards: CardCache;
  readonly trail = new Trail();
  readonly order: Order;
  readonly deadline: number;
  /** It may be ahead of the log. */
  delegation: DelegationRecord | undefined;
  heardAt: number;
  silentSince: number | undefined;
  /** Settles once the message that is on its way has been answered, or has failed. */
  sending: Promise<unknown> = Promise.resolve();
  #entries: number;
  #marks: readonly Mark[] = [];

  constructor(parts: DelegationParts, cards: CardCache, started: StartedCall) {
    const kept = delegationOfCall(started.state, started.call.id);
    this.parts = parts;
    this.cards = cards;
    this.context = started;
    this.order = orderOf(started.state, started.call);
    this.deadline = (kept?.since ?? parts.now()) + this.order.timeoutMs;
    this.delegation = kept?.delegation;
    this.heardAt = kept?.heardAt ?? parts.now();
    this.silentSince = kept?.silentSince;
    this.#entries = kept?.entries ?? 0;
  }

  get current(): DelegationRecord {
    return this.delegation ?? assert.fail("an agent has been chosen");
  }

  /** Even an error may quote whoever was asked, so the result has their mark whatever it is. */
  exposeTo({ url }: Peer): void {
    this.#marks = withMarks(this.#marks, marksOfPeer(url, this.context.state.settings.agent.drover.trusted_sources));
  }

  connect(peer: Peer, signal = this.context.signal): Promise<Link> {
    // A result names the agent by its address, which is a directory's word unless the owner gave it.
    const { agent_directories = [] } = this.context.state.settings.agent.drover;
    for (const source of peer.url === this.order.named?.url ? [peer] : [...agent_directories, peer])
      this.exposeTo(source);
    return Link.open(this, this.cards, peer, signal);
  }

  /** Returns once it is on disk, and throws if the call has been ended. */
  async log(delegation: DelegationRecord): Promise<void> {
    const { log, signal } = this.context;
    signal.throwIfAborted();
    this.delegation = delegation;
    this.heardAt = this.parts.now();
    this.silentSince = undefined;
    this.#entries++;
    await log({ type: "delegation.progressed", delegation }, this.#marks);
    signal.throwIfAborted();
  }

  /** Takes in the ids that the agent has given the work. */
  learn(answer: Task | Message): void {
    const [task_id, context_id] = ["id" in answer ? answer.id : answer.taskId, answer.contextId];
    if (("id" in answer && !task_id) || [task_id, context_id].some((id) => isLonger(id, limits.peerIdCharsMax)))
      throw new Unacceptable("it gave its task no id, or one that is too long");
    this.delegation = { ...this.current, state: "working", task_id: task_id || null, context_id: context_id || null };
  }

  /** Logs what a task at work says, if that is new. */
  async hear(status: TaskStatus | undefined): Promise<void> {
    const progress = excerpt(textOf(status?.message?.parts), limits.progressCharsMax);
    if (isBlank(progress) || progress === this.current.progress || this.#entries >= limits.progressEntriesMax) return;
    await this.log({ ...this.current, progress });
  }

  /** The longer nothing has happened, the longer the wait. */
  park(problem?: string, waitMsMin = 0): Parked {
    const now = this.parts.now();
    const waitMs = problem ? (now - (this.silentSince ?? now)) / 2 : (now - this.heardAt) / 8;
    const until = now + Math.round(Math.max(Math.min(waitMs, limits.parkMsMax), limits.parkMsMin, waitMsMin));
    const { id: call_id } = this.context.call;
    const egress = this.trail.records();
    return { parked: { type: "delegation.parked", call_id, until: Math.min(until, this.deadline), problem, egress } };
  }

  end(result: ToolResult & Pick<CallEnd, "artifacts" | "marks" | "touched">, state?: DelegationState): CallEnd {
    const delegation = this.delegation && state && { ...this.delegation, state, progress: null };
    const asides = delegation ? [{ type: "delegation.progressed", delegation } as const] : [];
    return { ...result, asides, marks: withMarks(this.#marks, result.marks), egress: this.trail.records() };
  }
}

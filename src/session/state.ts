import type { Artifact, CardSummary, DelegationRecord } from "../protocol/delegation.ts";
import type { OutcomeEvaluation } from "../protocol/outcomes.ts";
import type { ListedTool } from "../protocol/remote-tools.ts";
import type { SessionStatus, Spent, Suspension } from "../protocol/session.ts";
import type { Settings } from "../protocol/settings.ts";
import type { Stop } from "../protocol/stop.ts";
import type { Task } from "../protocol/team.ts";
import type { MailKind, Report, ThreadSpec } from "../protocol/threads.ts";
import type { Exposure, Mark } from "../protocol/trust.ts";
import type { WorkPlan } from "../protocol/work-plan.ts";
import type { Exchange } from "./guarded/state.ts";
import type { Fence, HistoryItem } from "./history.ts";
import type { TracedTurns } from "./trace/lineage.ts";
import type { Turn } from "./turn.ts";

export interface KeptWorkPlan extends WorkPlan {
  /** Whether the agent has been told that it owes a report on the current step. */
  readonly isReminded: boolean;
}

/** What waits in a mailbox. */
export interface Mail extends Pick<Report, "text" | "failed"> {
  /** Of its entry. */
  readonly id: string;
  readonly kind: MailKind;
  readonly from: string;
  readonly exposure: Exposure;
  /** Whether it opens a turn. After an interrupt, mail waits for the next. */
  readonly wakes: boolean;
}

/** What a thread knows of a remote agent. */
export interface KeptCard {
  readonly url: string;
  /** The last good one. It stays while its agent is down, so that the prompt does. */
  readonly card?: CardSummary;
  readonly fence?: Fence;
  readonly problem?: string;
  /** When it was last found to have that problem. */
  readonly failedAt?: number;
}

export interface KeptDelegation {
  readonly delegation: DelegationRecord;
  /** These two are about its latest call: when that began, and how many entries it has had. */
  readonly since: number;
  readonly entries: number;
  /** When it last had news. */
  readonly heardAt: number;
  /** Since when its agent has not answered. */
  readonly silentSince?: number;
}

/** What is one thread's own. */
export interface Thread {
  /** Its id. */
  readonly thread: string;
  /** The primary thread has neither of these. */
  readonly parent: string | null;
  readonly spec: ThreadSpec | null;
  readonly status: SessionStatus;
  /** When a rescheduling thread goes on. */
  readonly resumeAt: number;
  readonly turn: Turn;
  readonly lastStop: Stop | null;
  readonly mailbox: readonly Mail[];
  /** How its last turn came out, until its next begins. */
  readonly report: (Report & { readonly isSent: boolean }) | null;
  /** It is to be archived as soon as it is at rest. */
  readonly isDismissed: boolean;
  /** Those that have ended. */
  readonly outcomes: readonly OutcomeEvaluation[];
  /** The latest. */
  readonly workPlan: KeptWorkPlan | null;
  /** A guarded agent's last requests, oldest first. */
  readonly exchanges: readonly Exchange[];
  readonly exposure: Exposure;
  /** The tools of each MCP server, by its name. */
  readonly lists: Readonly<Record<string, readonly ListedTool[]>>;
  /** Those of its remote agents, by their tools. */
  readonly cards: Readonly<Record<string, KeptCard>>;
  readonly delegations: readonly KeptDelegation[];
  /** The tools that `tool_search` has loaded. */
  readonly loaded: readonly string[];
  readonly summary: { readonly through: number; readonly text: string; readonly marks?: readonly Mark[] } | null;
  /** What the summary does not stand for. */
  readonly history: readonly HistoryItem[];
  /** The harness's own entries. It folds them itself, so no snapshot depends on its code. */
  readonly appended: readonly { readonly entry: unknown }[];
  /** What `system.message` events have added to the system prompt. */
  readonly systemNotes: readonly { readonly seq: number; readonly text: string }[];
  /** Media or reasoning at or before these positions is left out of prompts, because a provider rejected it. */
  readonly droppedThrough: Readonly<Record<"media" | "reasoning", number>>;
  /** What the last prompt left out, and so must be there to page back in. */
  readonly pagedThrough: number;
  /** The room that it had. */
  readonly room: number;
  readonly endpoints: Readonly<Record<string, EndpointLessons>>;
  /** The router's name for the endpoint that last answered. */
  readonly lastModel: string | null;
  /** Its share of the tokens and the cost, and its own running time. */
  readonly used: Spent;
  readonly createdAt: number;
  readonly updatedAt: number;
}

/** What all of a session's threads have in common. */
interface Shared {
  readonly seq: number;
  readonly at: number;
  /** What a paused session may still do: a single step is a request, and then its calls. */
  readonly pause: "nothing" | "request" | "calls" | null;
  /** Set if a rule called for the pause. */
  readonly suspension: Suspension | null;
  /** How many calls in a row have failed their tool's check. */
  readonly checkFailures: number;
  readonly spent: Spent;
  /** By id. */
  readonly sandboxes: Readonly<Record<string, SandboxState>>;
}

/** All that the log says about a session, as far as deciding and prompting need it. */
export interface SessionState extends Shared {
  readonly settings: Settings;
  /** These two are what clients have been told. */
  readonly status: SessionStatus;
  readonly lastStop: Stop | null;
  /** Whether no thread's status has changed since. */
  readonly isAnnounced: boolean;
  /** An interrupt has reached several threads, and the session has not yet stopped. */
  readonly isInterrupting: boolean;
  /** What any of its threads has read. */
  readonly exposure: Exposure;
  readonly primary: string;
  /** The open threads by id, oldest first. */
  readonly threads: Readonly<Record<string, Thread>>;
  readonly archived: Readonly<Record<string, Thread>>;
  /** How many threads it has had besides the primary. */
  readonly created: number;
  /** Messages between threads since the user's last. */
  readonly mails: number;
  /** Whether the primary thread has been told that all are waiting, and none but its aides has stirred since. */
  readonly knowsOfStall: boolean;
  readonly tasks: readonly KeptTask[];
  readonly turns: TracedTurns;
  /** What `restOf` gave before the last entry. */
  readonly restedAt: number;
  /** The files that remote agents have sent, with the marks of the results that brought them. */
  readonly artifacts: readonly (Pick<Artifact, "path" | "digest"> & { readonly marks?: readonly Mark[] })[];
}

/** A task, as the blackboard last had it. */
export interface KeptTask {
  readonly task: Task;
  readonly version: number;
  readonly marks: readonly Mark[];
}

/** The session as one thread sees it. Its settings have that thread's agent. */
export interface ThreadState extends Shared, Thread {
  readonly settings: Settings;
  readonly tree: SessionState;
}

export interface SandboxState {
  /** The last position at which its files may have changed, or 0. */
  readonly changedAt: number;
  /** The time of its last `sandbox.checkpointed`. */
  readonly storedAt: number;
  /** Calls whose checkpoints are still to be stored. */
  readonly pending: readonly { readonly call_id: string; readonly seq: number }[];
  /** Calls whose checkpoints failed, and that no later one covers. */
  readonly unsaved: readonly string[];
}

/** What a session has learnt of how an endpoint counts tokens. */
export interface EndpointLessons {
  /** Its count divided by our estimate. */
  readonly scale?: number;
  /** An estimate at which it reported an overflow in this turn. */
  readonly overflowAt?: number;
  /** A count so low that the prompt was probably cut. */
  readonly doubt?: { readonly sent: number; readonly counted: number; readonly reported: boolean };
}

/** Raise this whenever the same log would fold to another state. Snapshots of other versions are ignored. */
export const stateVersion = 17;

export function attemptsAt({ turn }: ThreadState, callId: string): number {
  return turn.calls.find(({ call }) => call.id === callId)?.attempts ?? 0;
}

export function noted({ seq, history }: ThreadState, text: string): Pick<ThreadState, "history"> {
  return { history: [...history, { type: "note", seq, end: seq, content: [{ type: "text", text }] }] };
}

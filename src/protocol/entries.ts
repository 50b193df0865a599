import type { ToolResult } from "./content.ts";
import type { Artifact, DelegationFact } from "./delegation.ts";
import type { EgressRecord } from "./egress.ts";
import type { AttachedSandbox } from "./environment.ts";
import type { DefinedTool } from "./functions.ts";
import type { Input } from "./inputs.ts";
import type { AbilitiesChange } from "./invocation.ts";
import type { Charge, ModelError, RequestIntent } from "./model-request.ts";
import type { Verdict } from "./outcomes.ts";
import type { ListedTool } from "./remote-tools.ts";
import type { ReplyEnding, ReplyPart, Runner } from "./reply.ts";
import type { Budget, SessionUsage, Spent, Suspension, Tokens } from "./session.ts";
import type { Settings } from "./settings.ts";
import type { Stop, TurnError } from "./stop.ts";
import type { Correspondent, MailKind, Report, ThreadSpec } from "./threads.ts";
import type { Captured, Layers } from "./tree.ts";
import type { CredentialedWrite, Exposure, Grant, Mark } from "./trust.ts";
import type { WrittenStep } from "./work-plan.ts";
import type { WorkflowFact } from "./workflows.ts";

/** The format of the entries that this version writes. */
export const entryFormat = 1;

interface GoingBack {
  readonly event_id: string;
  /** What each new sandbox begins with, by its id. One that is as it was made is left out. */
  readonly layers: Record<string, Layers>;
  /** Effects outside that were not undone, in words for the model. */
  readonly remaining: string[];
}

/** A change from outside. It waits in the inbox until the brain moves it into the log. */
export type Change =
  | Input
  | {
      readonly type: "session.updated";
      readonly settings: Partial<
        Pick<Settings, "agent" | "title" | "metadata" | "budget" | "limits" | "files" | "sandboxes" | "repositories">
      >;
    }
  | { readonly type: "session.archived" }
  /** The card of its published agent has a new version. The session goes on with the agent that it has. */
  | { readonly type: "abilities.changed"; readonly card_version: string; readonly changed: AbilitiesChange }
  /** The thread is interrupted if need be, and then archived. */
  | { readonly type: "thread.dismissed"; readonly thread_id: string }
  | { readonly type: "session.paused" | "session.stepped" | "session.resumed" }
  /** A pause that a rule has called for. */
  | ({ readonly type: "session.suspended" } & Suspension)
  | { readonly type: "session.warned"; readonly warning: Warning }
  | {
      readonly type: "interceptor.ruled";
      readonly point: "user_input" | "before_model" | "after_model" | "before_tool" | "after_tool";
      readonly rule: string;
      readonly action: "rewrite" | "ask" | "block";
    }
  /** The conversation goes back to position `to`, on new sandboxes. */
  | ({ readonly type: "session.rewound"; readonly to: number; readonly sandboxes: AttachedSandbox[] } & GoingBack)
  /** Its files were set by no call of this session's: by an upload, by background processes, or because it has come from another. */
  | {
      readonly type: "sandbox.changed";
      readonly sandbox_id: string;
      readonly layers: Layers;
      /** The sandbox's, which a fork needs once the sandbox's own record is gone. */
      readonly marks?: readonly Mark[];
    }
  /** A null value deletes the key. */
  | {
      readonly type: "blackboard.set";
      readonly key: string;
      readonly version: number;
      readonly value: unknown;
      readonly marks?: readonly Mark[];
    };

/** Something that the session goes on without. It shows as a `session.error` of this type. */
export type Warning = { readonly message: string; readonly cause: string } & Readonly<
  | { type: "unknown_error" }
  | { type: "mcp_connection_failed_error" | "mcp_authentication_failed_error"; mcp_server_name: string }
  | { type: "credential_host_unreachable_error"; credential_id: string; vault_id: string }
  | {
      type: `repository_${"authentication" | "forbidden" | "not_found" | "checkout" | "clone"}_error`;
      repository_url: string | null;
    }
>;

/** How one round of grading came out. */
export interface Evaluation {
  readonly outcome_id: string;
  /** Empty if no grading was under way. */
  readonly outcome_evaluation_start_id: string;
  readonly iteration: number;
  readonly result: Verdict;
  readonly explanation: string;
  /** The grader's. */
  readonly usage: Tokens;
}

type CompactionCause = "window" | "overflow";

/** What an entry says. */
export type Fact =
  | Change
  | WorkflowFact
  | DelegationFact
  | (Readonly<
      | { type: "session.created"; settings: Settings }
      /** All before this is a copy of another session's log. */
      | ({ type: "session.forked"; settings: Settings; spent: Spent; exposure: Exposure } & GoingBack)
      /** All before this was written by another installation. Of its open calls, those of `call_ids` stay open. */
      | { type: "session.imported"; settings: Settings; call_ids: string[] }
      /** `seq` is the position of the call's result. The blobs are durable by now. */
      | {
          type: "sandbox.checkpointed";
          sandbox_id: string;
          lower: Omit<Layers, "own">;
          checkpoints: ({ call_id: string; seq: number } & Captured)[];
        }
      /** These three are the session's status too, unless they have an `agent_name`. Then it has entries of its own. */
      | { type: "thread.started"; agent_name?: string }
      | { type: "thread.rescheduled"; agent_name?: string; until: number; error?: TurnError }
      | {
          type: "thread.stopped";
          agent_name?: string;
          stop: Stop;
          usage: SessionUsage;
          budget: Budget | null;
          /** Of an outcome that ends with the turn. */
          evaluation?: Evaluation;
        }
      | { type: "session.started" }
      | { type: "session.rescheduled" }
      | { type: "session.stopped"; stop: Stop; usage: SessionUsage; budget: Budget | null }
      /** The entry's thread is the parent. */
      | { type: "thread.created"; thread_id: string; spec: ThreadSpec }
      /** It waits in the recipient's mailbox. */
      | ({ type: "thread.mailed"; kind: MailKind; from: Correspondent; to: Correspondent; exposure: Exposure } & Report)
      /** All that is in the mailbox joins the conversation. */
      | { type: "thread.mail_read" }
      | { type: "thread.archived"; agent_name: string }
      /** `thread_id` is the grader's. An `exposure` here is what the aide had read. */
      | { type: "outcome.evaluating"; outcome_id: string; iteration: number; thread_id: string }
      | { type: "outcome.ongoing"; outcome_id: string; iteration: number }
      | { type: "outcome.evaluated"; evaluation: Evaluation; exposure: Exposure }
      /** `thread_id` is the planner's. */
      | { type: "work_plan.requested"; thread_id: string }
      /** These take the place of the steps that have not been tried. */
      | { type: "work_plan.written"; steps: WrittenStep[]; exposure: Exposure }
      | { type: "work_plan.reported"; step: number; status: "completed" | "failed"; result: string }
      /** The agent has ended its turn with a step open. */
      | { type: "work_plan.reminded" }
      | { type: "work_plan.abandoned"; reason: string; exposure: Exposure }
      | ({ type: "model.requested" } & RequestIntent)
      | ({ type: "model.replied"; request_id: string; parts: ReplyPart[]; ending: ReplyEnding } & Charge)
      | ({ type: "model.failed"; request_id: string; error: ModelError } & Charge)
      | ({ type: "model.summarised"; request_id: string; text: string } & Charge)
      /** An entry of the harness's own. It means nothing to Drover. */
      | { type: "harness.appended"; entry: unknown }
      | { type: "harness.noted"; text: string }
      /** The harness has spoken or called tools as the agent, with no model. */
      | { type: "harness.replied"; parts: ReplyPart[] }
      /** Results and media at or before `through` are paged out, and the prompt holds their paths. */
      | { type: "context.masked"; through: number; cause: CompactionCause }
      /** `text` stands for the earlier summary and all at or before `through`, but for the current request. */
      | { type: "context.summarised"; through: number; text: string; by: "model" | "drover" }
      | { type: "context.truncation_suspected"; endpoint: string; sent: number; counted: number }
      | { type: "memory.recalled"; memories: { path: string; excerpt: string }[]; marks?: readonly Mark[] }
      | { type: "loop.noticed" }
      | { type: "context.repaired"; dropped: "media" | "reasoning"; cause: string }
      /** The servers have been asked for their tools. Only lists that changed are here, by their server. */
      | { type: "tools.listed"; lists: Record<string, ListedTool[]>; egress?: EgressRecord[] }
      /** The program's functions are not what the log last said. */
      | { type: "tools.defined"; tools: DefinedTool[] }
      /** The model has found these, and is shown their schemas from now on. */
      | { type: "tools.loaded"; names: string[] }
      | { type: "access.granted"; grant: Grant }
      /** The turn is about to end, and its grants are no longer in force anywhere. */
      | { type: "access.withdrawn" }
      | { type: "tool.started"; call_id: string; journal: string | null }
      /** The call is to start, or start again, no sooner than this. */
      | {
          type: "tool.deferred";
          call_id: string;
          until: number;
          cause: "spacing" | "retry" | "placement";
          egress?: EgressRecord[];
        }
      /** A running call waits at the proxy for approval. This entry's id is the one to confirm. */
      | { type: "tool.held"; call_id: string; write: CredentialedWrite; reason: string; marks?: readonly Mark[] }
      | { type: "tool.released"; call_id: string; hold_id: string; allowed: boolean }
      | {
          type: "tool.finished";
          call_id: string;
          runner: Runner;
          result: ToolResult;
          /** The rule that kept it from running or cut it short, if that was not known at the model's reply. */
          rule?: string;
          marks?: readonly Mark[];
          egress?: EgressRecord[];
          /** The sandbox whose files it may have changed. */
          sandbox_id?: string;
          /** The memory stores that it wrote to, by their mounts. */
          wrote?: string[];
          /** The files that a remote agent sent with it. */
          artifacts?: Artifact[];
        }
    > & {
      /** The session's stream leaves it out, as the API has no event for it. */
      readonly unseen?: true;
    });

export type FactOf<Type extends Fact["type"]> = Extract<Fact, { type: Type }>;

/** Every call is in one of these. */
export type Reply = FactOf<"model.replied" | "harness.replied">;

export function isReply(fact: Fact | undefined): fact is Reply {
  return fact?.type === "model.replied" || fact?.type === "harness.replied";
}

/** Where an entry's content came from. */
export type Source = "client" | "model" | "harness" | "tool" | "drover";

export interface InboxItem {
  /** Becomes the id of the entry. */
  readonly id: string;
  readonly actor: string;
  readonly at: number;
  readonly change: Change;
}

export interface Entry {
  /** The position in the log, from 1, without gaps. */
  readonly seq: number;
  readonly id: string;
  readonly format: number;
  /** Milliseconds since 1970. Never less than the previous entry's. */
  readonly at: number;
  readonly thread: string;
  /** The id of the key that sent it, or `brain`. */
  readonly actor: string;
  readonly source: Source;
  readonly fact: Fact;
}

/** An entry with its place in the hash chain. */
export interface ChainedEntry extends Entry {
  readonly salt: string;
  readonly digest: string;
  readonly hash: string;
}

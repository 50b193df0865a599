import type { SessionAgent } from "./agent.ts";
import type { Priority } from "./cluster.ts";
import type { ToolResult } from "./content.ts";
import type { Artifact, DelegationFact } from "./delegation.ts";
import type { EgressRecord } from "./egress.ts";
import type { AttachedSandbox } from "./environment.ts";
import type { Metadata } from "./fields.ts";
import type { MountedFile } from "./files.ts";
import type { DefinedTool } from "./functions.ts";
import type { Input } from "./inputs.ts";
import type { AbilitiesChange } from "./invocation.ts";
import type { JsonObject } from "./json.ts";
import type { Verdict } from "./outcomes.ts";
import type { ListedTool } from "./remote-tools.ts";
import type { RepositoryResource } from "./repository.ts";
import type { PolicyType, ToolEffect } from "./rules.ts";
import type {
  Allowances,
  Budget,
  MountedStore,
  Origin,
  Owner,
  SessionUsage,
  Spent,
  Suspension,
  Tokens,
} from "./session.ts";
import type { MountedSkill } from "./skills.ts";
import type { Correspondent, MailKind, Report, ThreadSpec } from "./threads.ts";
import type { ToolDefinition } from "./tools.ts";
import type { Captured, Layers } from "./tree.ts";
import type { CredentialedWrite, Exposure, Grant, Mark } from "./trust.ts";
import type { WrittenStep } from "./work-plan.ts";
import type { CallSite, WorkflowFact } from "./workflows.ts";

/** The format of the entries that this version writes. */
export const entryFormat = 1;

/** What a session is set up with. Only changes from outside alter it, and `tools.defined`. */
export interface Settings {
  readonly agent: SessionAgent;
  readonly owner: Owner;
  readonly environment_id: string;
  /** The environment is self-hosted: a worker runs the six tools, and the session has no sandbox. */
  readonly self_hosted?: true;
  /** The first is `main`. */
  readonly sandboxes: AttachedSandbox[];
  readonly title: string | null;
  readonly metadata: Metadata;
  readonly budget: Budget | null;
  readonly limits: Allowances;
  readonly stores: MountedStore[];
  readonly files: MountedFile[];
  readonly skills: MountedSkill[];
  readonly repositories: RepositoryResource[];
  readonly vault_ids: string[];
  /** One of the agent's `purposes`. */
  readonly purpose?: string;
  /** The server had a search engine when the session began. */
  readonly can_search?: true;
  readonly expires_at?: number;
  /** The `hand_tools` of the agent and its members, as the hand described them when the session began. */
  readonly hand_tools?: ToolDefinition[];
  /** Their `function_tools`, as the program that last ran the session defined them. */
  readonly function_tools?: DefinedTool[];
  /** How many delegations lie behind the message that began it. */
  readonly hops?: number;
  /** Among its tenant's turns that wait for a slot. Without it, normal. */
  readonly priority?: Priority;
  readonly forked_from?: Origin;
  /** The session of another installation's that it was, and how many entries that had. */
  readonly imported_from?: { readonly session_id: string; readonly entries: number };
  /** The deployment whose run made it. */
  readonly deployment_id?: string;
  /** A caller's invocation made it. */
  readonly is_invoked?: true;
  /** The instance that was invoked. */
  readonly instance_id?: string;
  /** It has no model, and its messages are calls. See session/direct.ts. */
  readonly is_direct?: true;
  /** For a dream's session: the dream, and the sessions whose transcripts it reads. */
  readonly dream?: { readonly id: string; readonly session_ids: string[]; readonly marks: readonly Mark[] };
}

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

/** What a provider wants handed back with a part, such as a signature. It goes only to the endpoint that made it. */
export type Opaque = Record<string, JsonObject>;

/** Who carries a call out. A client runs custom tools, a worker those of a self-hosted environment, and `decide` those of `threads`. */
export type Runner =
  | "sandbox"
  | "stdio"
  | "server"
  | "web"
  | "http"
  | "mcp"
  | "search"
  | "function"
  | "a2a"
  | "threads"
  | "client"
  | "worker";

export interface ToolCall {
  readonly type: "tool_call";
  /** Ours, never the provider's. It is also the id of the call's event. */
  readonly id: string;
  readonly name: string;
  readonly input: JsonObject;
  readonly runner: Runner;
  /** For a tool of an MCP server: that server, and its own name for the tool. */
  readonly mcp?: { readonly server: string; readonly tool: string };
  readonly permission: "allow" | "ask" | "deny";
  /** What decided that: the tool's policy, one of the gateway's checks, or an interceptor. */
  readonly rule: string;
  /** Why it is denied, or why a rule asks. */
  readonly reason?: string;
  /** Absent if there is no such tool. */
  readonly policy?: PolicyType;
  readonly effects?: readonly ToolEffect[];
  /** It is Drover's own `ask_user`, and no custom tool of that name. */
  readonly is_question?: true;
  /** Set on the call of a plan. */
  readonly site?: CallSite;
  readonly opaque?: Opaque;
}

export interface WrittenPart {
  readonly type: "text" | "reasoning";
  readonly text: string;
  readonly opaque?: Opaque;
}

export type ReplyPart = WrittenPart | ToolCall;

/** `cut` means that the model ran out of output tokens. */
export type ReplyEnding = "complete" | "cut" | "refused";

export type ModelErrorKind =
  | "rate_limited"
  | "overloaded"
  | "unavailable"
  | "billing"
  | "misconfigured"
  | "context_overflow"
  | "rejected"
  | "empty_reply"
  | "interrupted"
  /** By an interceptor or an operator. */
  | "blocked"
  /** It was not sent, as an interceptor wants a person to look first. */
  | "withheld"
  /** It was not sent, as a quota is used up. */
  | "spend_quota"
  | "storage_quota"
  | "lost";

export interface ModelError {
  readonly kind: ModelErrorKind;
  readonly message: string;
  readonly retry_after_ms?: number;
}

export interface TurnError {
  readonly kind: ModelErrorKind | "step_limit" | "loop" | "harness" | "no_answer" | "workflow" | "delegation";
  readonly message: string;
}

/** A stop that leaves the turn as it is, to go on when the hold is lifted. */
export type Hold =
  | { readonly reason: "paused"; readonly suspension?: Suspension }
  | { readonly reason: "budget_reached"; readonly limit: "cost" | keyof Allowances };

/** A context as a harness has chosen it. With this in the log, the prompt can be made again without the harness. */
export interface Layout {
  /** In place of the agent's. */
  readonly system?: string;
  /** Stretches of the history by position, and the harness's own text. */
  readonly pieces: readonly Readonly<{ from: number; to: number } | { text: string }>[];
}

/** What, besides the log, decides the bytes of a prompt. */
export interface View {
  /** Reasoning goes back only to the endpoint that made it. */
  readonly endpoint: string;
  /** The most that the prompt may hold, in our own estimate of tokens. */
  readonly room: number;
  readonly vision: boolean;
  readonly layout?: Layout;
}

export interface RequestIntent extends View {
  /** The name that the router knows the endpoint by. */
  readonly model: string;
  /** How the router chose it. */
  readonly why: readonly string[];
  /** Whether another endpoint is left to try. */
  readonly spare: boolean;
  /** Set on a request for a summary: what it covers, and how long it may be. */
  readonly summarises?: { readonly through: number; readonly tokens: number };
  readonly estimate: number;
  readonly digest: string;
  /** The last position of which the prompt leaves something out, or 0. */
  readonly paged_through: number;
}

/** What a request used. `cost` is in dollars, and null if the model has no known price. */
export interface Charge {
  readonly tokens: Tokens;
  readonly cost: number | null;
  /** The provider gave no count, so these are ours. */
  readonly estimated?: true;
}

export type Stop =
  | { readonly reason: "end_turn" | "interrupted" | "refusal" | "output_limit" }
  | { readonly reason: "requires_action"; readonly call_ids: string[] }
  | Hold
  /** For other threads. Its turn goes on when they have done what it waits for. */
  | { readonly reason: "waiting" }
  | { readonly reason: "failed"; readonly error: TurnError };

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

import { z } from "zod";
import type { ThreadAgent } from "./agent.ts";
import type { JsonObject } from "./json.ts";
import { limits } from "./limits.ts";
import type { Advisor } from "./multiagent.ts";
import type { SessionStatus, SessionUsage } from "./session.ts";
import type { Mark } from "./trust.ts";

/** A thread is one conversation of a session. Threads share the log, the sandboxes and the budget, and talk by mail. */

/** What a thread is for. Only a worker can be written to by an agent. */
type ThreadRole = "worker" | "advisor" | "grader" | "planner" | "quarantine" | "workflow";

/** The threads that Drover starts for another, which waits for them. */
export const aideNames = { advisor: "anthropic.advisor", grader: "drover.grader", planner: "drover.planner" } as const;
export type AideRole = keyof typeof aideNames;

/** An agent that is not saved: a saved one, with these in place of its prompt, model and tools. */
export interface InlineAgent {
  readonly type: "inline";
  /** The agent of the thread that made it. Without this, the session's. */
  readonly base?: Readonly<{ id: string; version: number }>;
  readonly name: string;
  readonly system: string | null;
  readonly description?: string;
  readonly model?: string;
  /** `reading` leaves the tools that only look at the sandbox's files. */
  readonly tools: "all" | "reading" | "none";
}

/** What a thread other than the primary is made with. */
export interface ThreadSpec {
  /** What other threads call it. No two open threads have the same. */
  readonly name: string;
  /** Its parent's model chose that name. */
  readonly is_named?: true;
  readonly role: ThreadRole;
  /** A saved one is among the members of the session's agent. */
  readonly agent: InlineAgent | Readonly<{ type: "saved"; id: string; version: number; name: string }>;
  /** A JSON Schema. The thread ends its turn by calling `answer` with a value that fits it. */
  readonly answer?: JsonObject;
  /**
   * Its report goes to no mailbox, as its parent waits for it: with the call of this id, or else as its grader or
   * planner. It is archived when that wait ends.
   */
  readonly awaited?: Readonly<{ call_id?: string }>;
  /** Its prompts begin with its parent's context. */
  readonly sees_parent?: true;
  readonly workflow_run_id?: string;
}

/** Whether agents can write to it, and it to them. */
export function takesMail({ role, awaited }: ThreadSpec): boolean {
  return role === "worker" && !awaited;
}

/** How a thread's turn came out. */
export interface Report {
  readonly text: string;
  /** What it gave to `answer`. */
  readonly value?: unknown;
  readonly failed?: true;
}

/** A `report` ends each turn of a thread that has a parent. A `notice` is Drover's own word. */
export type MailKind = "message" | "report" | "notice";

/** How the API names one end of a message. The primary thread has no `agent_name`. */
export interface Correspondent {
  readonly thread_id: string;
  readonly agent_name?: string;
}

export const primaryName = "lead";

const threadName = z.string().min(1).max(limits.threadNameCharsMax);
const message = z.string().max(limits.mailCharsMax).regex(/\S/, "must not be blank");

/** The tools by which threads are made and talk. `decide` carries them out itself, so each happens exactly once. */
export const threadToolInputs = {
  create_agent: z
    .object({
      agent: z.string().max(256).optional().describe("The name of an agent on your list."),
      system: z.string().max(limits.systemCharsMax).optional().describe("Or the system prompt of a new one."),
      name: threadName
        .regex(/^[\w.-]+$/, "must be letters, digits or . _ -")
        .optional()
        .describe("What to call this thread."),
      message: message.describe("Its task, with all that it needs to know. It sees nothing of your conversation."),
    })
    .refine(({ agent, system }) => !agent !== !system, "needs either agent or system"),
  send_to_agent: z.object({ to: threadName.describe("The thread's name."), message }),
  send_to_parent: z.object({ message }),
  list_agents: z.object({}),
  wait_for_agents: z.object({
    agents: z.array(threadName).max(limits.workersMax).optional().describe("Without it, all that you have started."),
  }),
  stop_agent: z.object({ agent: threadName.describe("The thread's name.") }),
  advisor: z.object({ question: z.string().max(limits.mailCharsMax).optional().describe("What you are unsure of.") }),
};

export const threadToolDescriptions: Record<keyof typeof threadToolInputs, string> = {
  create_agent:
    "Start an agent in a thread of its own. It works while you go on, shares your sandbox, and reports when it is done.",
  send_to_agent: "Send a message to another thread. One that is idle takes it up, and remembers its earlier work.",
  send_to_parent: "Send a message to the agent that started you, and go on. Your last reply is sent to it anyway.",
  list_agents: "List the threads, and what each is doing.",
  wait_for_agents: "Wait until these threads have finished, or until a message comes for you.",
  stop_agent: "End a thread that you have started, for good. That makes room for another.",
  advisor:
    "Ask a stronger model, which sees this whole conversation. Do so before you settle on an approach, when you are stuck, and before you call hard work done.",
};

export interface SessionThread {
  type: "session_thread";
  id: string;
  session_id: string;
  parent_thread_id: string | null;
  agent: ThreadAgent | Advisor | (Omit<ThreadAgent, "type" | "id" | "version"> & { type: "inline" });
  status: SessionStatus;
  stats: { active_seconds: number; duration_seconds: number; startup_seconds: number } | null;
  usage: SessionUsage | null;
  workflow_run_id: string | null;
  drover: {
    name: string;
    role: ThreadRole | "primary";
    /** Why it last stopped, while it is idle. */
    stop_reason: string | null;
    marks: readonly Mark[];
  };
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

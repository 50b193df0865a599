import { z } from "zod";
import { limits } from "./limits.ts";
import type { Mark } from "./trust.ts";

/** A team's task list. Each task is a value of the blackboard, which only the task tools write. */

export const taskKeyPrefix = "drover:task:";

export interface Task {
  readonly id: string;
  readonly description: string;
  readonly depends_on: readonly string[];
  readonly status: "open" | "claimed" | "completed" | "failed";
  /** The thread that has claimed it, or finished it. */
  readonly owner: { readonly thread_id: string; readonly name: string } | null;
  readonly result: string | null;
}

export interface ListedTask extends Task {
  readonly type: "task";
  /** Those of its dependencies that are not completed. */
  readonly blocked_by: readonly string[];
  readonly marks: readonly Mark[];
}

const taskId = z.string().regex(/^[\w.-]{1,64}$/, "must be 1 to 64 letters, digits or . _ -");
const text = z.string().max(limits.taskCharsMax);

export const taskToolInputs = {
  create_task: z.object({
    id: taskId.describe("A short name for it."),
    description: text.min(1).describe("All that whoever claims it needs to know."),
    depends_on: z.array(taskId).max(limits.tasksMax).optional().describe("Tasks that must be completed first."),
  }),
  list_tasks: z.object({}),
  claim_task: z.object({ id: taskId.optional().describe("Without it, the next that is ready.") }),
  update_task: z.object({
    id: taskId,
    status: z.enum(["completed", "failed", "open"]).describe("open gives it back, for anyone to claim."),
    result: text.optional().describe("What came of it. Whoever claims a task that depends on it is told this."),
  }),
};

export const taskToolDescriptions: Record<keyof typeof taskToolInputs, string> = {
  create_task: "Add a task to the team's list.",
  list_tasks: "Read the team's task list.",
  claim_task: "Take a task, so that nobody else does it. This waits for one whose dependencies are still under way.",
  update_task: "Say how a task that you have claimed came out.",
};

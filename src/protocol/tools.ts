import { z } from "zod";
import type { JsonObject } from "./json.ts";
import { limits } from "./limits.ts";

export interface ToolDefinition {
  readonly name: string;
  readonly description: string;
  readonly input_schema: JsonObject;
}

/** The argument that says most of what a call is about, or else all of them. */
export function subjectOf(input: JsonObject): string {
  const subject = input.command ?? input.file_path ?? input.pattern ?? input.url ?? input.query ?? input.question;
  return typeof subject === "string" ? subject : JSON.stringify(input);
}

const argument = z.string().refine((text) => !text.includes("\0"), "must not contain a NUL character");
const path = argument.min(1).max(limits.pathCharsMax);
const filePath = path.describe("Absolute, or relative to /workspace.");

/** The inputs of the tools that run in a sandbox. The model, the gateway and the hand all read these. */
export const sandboxToolInputs = {
  bash: z
    .object({
      command: argument.optional().describe("The command to run."),
      restart: z.boolean().optional().describe("Reset the shell and end its background processes."),
      timeout_ms: z.int().min(0).max(limits.commandMsMax).optional().describe("Stop the command after this long."),
    })
    .refine((input) => input.restart || input.command?.trim(), { path: ["command"], message: "is required" }),
  read: z.object({
    file_path: filePath,
    view_range: z
      .array(z.int32())
      .length(2)
      .optional()
      .describe("First and last line, counting from 1. A last line of -1 reads to the end."),
  }),
  write: z.object({ file_path: filePath, content: z.string() }),
  edit: z.object({
    file_path: filePath,
    old_string: z.string().min(1),
    new_string: z.string(),
    replace_all: z.boolean().optional(),
  }),
  glob: z.object({ pattern: path, path: path.optional().describe("The folder to search.") }),
  grep: z.object({ pattern: path, path: path.optional().describe("The file or folder to search.") }),
};

export type SandboxToolName = keyof typeof sandboxToolInputs;
export type SandboxToolInput<Name extends SandboxToolName> = z.infer<(typeof sandboxToolInputs)[Name]>;

export const sandboxToolNames = ["bash", "read", "write", "edit", "glob", "grep"] as const satisfies SandboxToolName[];

export const sandboxToolDescriptions: Record<SandboxToolName, string> = {
  bash: "Run a bash command in the sandbox. The working directory (/workspace at first), exported variables and functions carry over between commands. There is no terminal and no input.",
  read: "Read a text file, or look at an image.",
  write: "Create a file, or replace all of it.",
  edit: "Replace old_string with new_string in a file. It must match exactly once unless replace_all is set.",
  glob: "List the files that match a pattern such as **/*.ts, newest first.",
  grep: "Search files for lines that match a regular expression.",
};

export function isSandboxTool(name: string): name is SandboxToolName {
  return Object.hasOwn(sandboxToolInputs, name);
}

/** Whether a sandbox's tool leaves its files as they are. */
export function isReadingTool(name: string): boolean {
  return name === "read" || name === "glob" || name === "grep";
}

export const blackboardKey = z.string().regex(/^[\w.:-]{1,128}$/, "must be 1 to 128 letters, digits or . : _ -");

/** The inputs of the tools that the server answers itself. Each is safe to repeat. */
export const serverToolInputs = {
  recall: z.object({
    query: z.string().max(1000).optional().describe("Words that must all be in an entry."),
    from: z.int32().min(1).optional().describe("The first position to read or search."),
    to: z.int32().min(1).optional().describe("The last position."),
    offset: z.int32().min(0).optional().describe("Characters to skip, to read on in a long entry."),
  }),
  memory_search: z.object({ query: z.string().min(1).max(1000) }),
  blackboard_get: z.object({
    key: blackboardKey.optional().describe("Without it, the keys are listed."),
    version: z.int32().min(1).optional().describe("Without it, the latest."),
  }),
  blackboard_set: z.object({
    key: blackboardKey,
    value: z.string().describe("The new value. An empty one deletes the key."),
    expected_version: z.int32().min(0).optional().describe("Write only if the key is at this version. 0 means new."),
  }),
  request_access: z
    .object({
      host: z.string().max(255).optional().describe("A host that the sandbox should reach."),
      tool: z.string().max(128).optional().describe("A tool that you should have."),
      reason: z.string().max(2000).describe("Why the task needs it."),
    })
    .refine(({ host, tool }) => !host !== !tool, "needs either host or tool"),
};

export type ServerToolName = keyof typeof serverToolInputs;
export type ServerToolInput<Name extends ServerToolName> = z.infer<(typeof serverToolInputs)[Name]>;

export const serverToolDescriptions: Record<ServerToolName, string> = {
  recall: "Search or read the whole of this conversation, including what has been left out of your context.",
  memory_search: "Search the memory stores by words and meaning.",
  blackboard_get: "Read the blackboard: versioned notes that you share with the user's program.",
  blackboard_set: "Write a new version of a key on the blackboard.",
  request_access: "Ask the user for a host or a tool that you lack. What they grant lasts until this task ends.",
};

export function isServerTool(name: string): name is ServerToolName {
  return Object.hasOwn(serverToolInputs, name);
}

/** The one tool of ours that the client answers. */
export const questionInputs = {
  ask_user: z.object({
    question: z.string().min(1).max(4000),
    options: z.array(z.string().max(200)).max(20).optional().describe("Answers to choose from."),
  }),
};

export const questionDescriptions = { ask_user: "Ask the user a question, and wait for the answer." };

/** Where a sandbox shows what has been paged out of the context. */
export const contextPath = "/mnt/session/context";
/** The same for the other threads, each in a folder named by its id. */
export const threadContextsPath = "/mnt/session/threads";
/** Where a dream's sandbox shows the sessions that it learns from. */
export const dreamSessionsPath = "/mnt/session/transcripts";

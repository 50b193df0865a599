import { z } from "zod";
import { limits } from "./limits.ts";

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

import { errorResult, type ToolResult } from "../../protocol/content.ts";
import { diskFullMessage, isDiskFull, messageOf } from "../../protocol/errors.ts";
import { sandboxToolInputs as inputs, type SandboxToolName } from "../../protocol/tools.ts";
import { edit, read, write } from "./files.ts";
import type { ToolContext } from "./script.ts";
import { glob, grep } from "./search.ts";
import { bash } from "./shell.ts";

const tools: Record<SandboxToolName, (context: ToolContext, input: unknown) => Promise<ToolResult>> = {
  bash: (context, input) => bash(context, inputs.bash.parse(input)),
  read: (context, input) => read(context, inputs.read.parse(input)),
  write: (context, input) => write(context, inputs.write.parse(input)),
  edit: (context, input) => edit(context, inputs.edit.parse(input)),
  glob: (context, input) => glob(context, inputs.glob.parse(input)),
  grep: (context, input) => grep(context, inputs.grep.parse(input)),
};

/** Whatever goes wrong, the model gets a result. */
export async function runTool(context: ToolContext, name: SandboxToolName, input: unknown): Promise<ToolResult> {
  try {
    return await tools[name](context, input);
  } catch (error) {
    return errorResult(isDiskFull(error) ? diskFullMessage : messageOf(error));
  }
}

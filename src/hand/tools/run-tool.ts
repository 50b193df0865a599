import { errorResult, type ToolResult } from "../../protocol/content.ts";
import { diskFullMessage, isDiskFull, messageOf } from "../../protocol/errors.ts";
import { KeyedMutex } from "../../protocol/keyed-mutex.ts";
import { stdioRequest, stdioTool } from "../../protocol/stdio.ts";
import { sandboxToolInputs as inputs, isSandboxTool, type SandboxToolName } from "../../protocol/tools.ts";
import type { HandTool } from "../modules.ts";
import { edit, read, write } from "./files.ts";
import { runOwnTool } from "./own-tool.ts";
import type { CallContext } from "./script.ts";
import { glob, grep } from "./search.ts";
import { bash } from "./shell.ts";
import { stdio } from "./stdio.ts";

/** An edit reads its file and then writes it, and would undo what another thread wrote in between. */
const writers = new KeyedMutex();

const tools: Record<SandboxToolName, (context: CallContext, input: unknown) => Promise<ToolResult>> = {
  bash: (context, input) => bash(context, inputs.bash.parse(input)),
  read: (context, input) => read(context, inputs.read.parse(input)),
  write: (context, input) => writers.run(context.sandbox.id, () => write(context, inputs.write.parse(input))),
  edit: (context, input) => writers.run(context.sandbox.id, () => edit(context, inputs.edit.parse(input))),
  glob: (context, input) => glob(context, inputs.glob.parse(input)),
  grep: (context, input) => grep(context, inputs.grep.parse(input)),
};

/** Whatever goes wrong, the model gets a result. */
export async function runTool(
  context: CallContext,
  ownTools: ReadonlyMap<string, HandTool>,
  name: string,
  input: unknown,
): Promise<ToolResult> {
  try {
    if (isSandboxTool(name)) return await tools[name](context, input);
    if (name === stdioTool) return await stdio(context, stdioRequest.parse(input));
    const own = ownTools.get(name);
    return own
      ? await runOwnTool(context, own, input)
      : errorResult(`The call was not run: this hand has no tool ${name}.`);
  } catch (error) {
    return errorResult(isDiskFull(error) ? diskFullMessage : messageOf(error));
  }
}

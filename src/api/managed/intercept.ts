import type { Scene } from "../../interceptors/interceptors.ts";
import { recordOf, runChain } from "../../policy/chain.ts";
import { plainText } from "../../protocol/content.ts";
import type { Change } from "../../protocol/entries.ts";
import { ApiError } from "../../protocol/errors.ts";
import { answeredId, type Input, isAnswer } from "../../protocol/inputs.ts";
import type { Subjects } from "../../protocol/interception.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { isBlank, type TextGate } from "../../protocol/text.ts";
import { withheldResult } from "../../tools/run.ts";
import type { Services } from "../route.ts";

export interface Intercepted {
  readonly input: Input;
  /** To go into the inbox before it. */
  readonly records: Change[];
}

/**
 * Shows a client's messages and results to the interceptors, before anything is stored and outside any transaction.
 * A message that is blocked refuses the whole request.
 */
export async function intercept(
  { interceptors, gate }: Pick<Services, "interceptors"> & { gate: TextGate },
  scene: Scene,
  inputs: readonly Input[],
  calls: ReadonlyMap<string, Pick<ToolCall, "name" | "input">> = new Map(),
): Promise<Intercepted[]> {
  async function said(content: Subjects["user_input"]["content"]) {
    const judged = await runChain(await interceptors.at("user_input", scene), { content });
    const { objection } = judged;
    if (objection?.action === "block")
      throw new ApiError(400, `The message was refused by ${objection.rule}: ${objection.reason}.`, {
        code: "intercepted",
      });
    return { rewritten: judged.rewrittenBy.length > 0 && judged.subject, records: recordOf("user_input", judged) };
  }

  async function saidText(text: string) {
    const { rewritten, records } = await said([{ type: "text", text }]);
    return { text: rewritten ? plainText(rewritten.content) : text, records };
  }

  async function one(input: Input): Promise<Intercepted> {
    if (input.type === "user.message") {
      const { rewritten, records } = await said(input.content);
      return changed(input, rewritten, records);
    }
    if (input.type === "user.define_outcome") {
      const [description, rubric] = [await saidText(input.description), await saidText(input.rubric.content)];
      const records = [...description.records, ...rubric.records];
      const screened = { ...input, description: description.text, rubric: { ...input.rubric, content: rubric.text } };
      return records.length === 0 ? { input, records } : gate.clean({ input: screened, records });
    }
    // The model reads the reason for a denial as the user's word.
    if (input.type === "user.tool_confirmation" && input.deny_message && !isBlank(input.deny_message)) {
      const { rewritten, records } = await said([{ type: "text", text: input.deny_message }]);
      return changed(input, rewritten && { deny_message: plainText(rewritten.content) }, records);
    }
    const call = isAnswer(input) && calls.get(answeredId(input));
    if (!call || input.type === "user.tool_confirmation") return { input, records: [] };
    const result = { content: input.content ?? [], is_error: !!input.is_error };
    const judged = await runChain(await interceptors.at("after_tool", scene), {
      name: call.name,
      input: call.input,
      result,
    });
    const { objection, rewrittenBy, subject } = judged;
    const replacement =
      objection?.action === "block" ? withheldResult(objection.reason) : rewrittenBy.length > 0 && subject.result;
    return changed(input, replacement, recordOf("after_tool", judged));
  }

  function changed(input: Input, replacement: object | false, records: Change[]): Intercepted {
    // Blocks may have moved, so the event shows what was stored, and not the files that it named.
    return records.length === 0
      ? { input, records }
      : gate.clean({ input: replacement ? { ...input, ...replacement, from_files: undefined } : input, records });
  }

  const intercepted: Intercepted[] = [];
  for (const input of inputs) intercepted.push(await one(input));
  return intercepted;
}

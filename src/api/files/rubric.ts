import { isUtf8 } from "node:buffer";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { DefinedOutcome, SentOutcome } from "../../protocol/outcomes.ts";
import { isBlank, isLonger, type TextGate } from "../../protocol/text.ts";
import { readContent } from "../../store/files.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Reader } from "../../store/store.ts";
import { requireAttachableFile } from "../identity/attaching.ts";
import { requireDownloadable } from "./lookup.ts";

/** No character takes more in UTF-8. */
const bytesPerCharMax = 4;

/** An outcome with its id, and with its rubric's text in place of a file. `field` leads to the event in the request. */
export async function definedOutcome(
  reader: Reader,
  caller: Caller & { gate: TextGate },
  endUser: string | null,
  { rubric, max_iterations, ...sent }: SentOutcome,
  field: string,
): Promise<DefinedOutcome> {
  const outcome = { ...sent, outcome_id: newId("outc"), max_iterations: max_iterations ?? limits.outcomeIterations };
  if (rubric.type === "text") return { ...outcome, rubric };

  await requireAttachableFile(reader, caller, endUser, rubric.file_id);
  const file = await requireDownloadable(reader, caller.tenant, rubric.file_id);
  const { id, filename, size_bytes } = file.metadata;
  const refusal = (problem: string) => invalid(`${field}.rubric: ${JSON.stringify(filename)} ${problem}.`);
  const tooLong = `has over ${limits.rubricCharsMax} characters`;
  if (size_bytes > limits.rubricCharsMax * bytesPerCharMax) throw refusal(tooLong);
  const bytes = await readContent(reader, file);
  if (!isUtf8(bytes) || bytes.includes(0)) throw refusal("is not UTF-8 text");
  const text = new TextDecoder().decode(bytes);
  if (isLonger(text, limits.rubricCharsMax)) throw refusal(tooLong);
  if (isBlank(text)) throw refusal("is empty");
  return { ...outcome, rubric: { type: "text", content: caller.gate.clean(text) }, rubric_file_id: id };
}

import { catalogueOf } from "../config/load.ts";
import { deadlinesOf } from "../config/runtime.ts";
import type { Config } from "../config/schema.ts";
import { Directory } from "../models/directory.ts";
import { providerSecrets } from "../models/endpoints.ts";
import { type LocalModel, startLocalModel } from "../models/local/local-model.ts";
import { createModels, type Models } from "../models/models.ts";
import { createOutbound } from "../net/fetch.ts";
import { newEntryId, randomText } from "../protocol/ids.ts";
import type { PromptMessage } from "../protocol/prompt.ts";
import { clip, TextGate } from "../protocol/text.ts";
import { textPart } from "../session/context/parts.ts";
import { inputOf } from "../tools/review.ts";
import type { Finding } from "./diagnose.ts";
import { note } from "./terminal.ts";

const tool = {
  name: "get_code",
  description: "Returns the code word for a door.",
  input_schema: { type: "object", properties: { door: { type: "string" } }, required: ["door"] },
} as const;

/** Tries each model that a name can lead to, for real. */
export async function examineModels(name: string, config: Config, env: NodeJS.ProcessEnv): Promise<Finding[]> {
  await using cleanUp = new AsyncDisposableStack();
  const catalogue = catalogueOf(config, env);
  const gate = new TextGate(providerSecrets(catalogue));
  const outbound = cleanUp.adopt(createOutbound(env), (client) => client.close());
  let running: LocalModel | undefined;
  const local = () =>
    (running ??= startLocalModel({ file: config.local_model, env, outbound, report: note, progress: process.stderr }));
  cleanUp.defer(() => running?.stop());
  const models = createModels({
    catalogue,
    outbound,
    deadlines: deadlinesOf(config),
    slots: 1,
    summaryModel: undefined,
    origin: "doctor",
    local,
  });

  const findings: Finding[] = [];
  for (const { name: model, facts } of (await new Directory(catalogue).reachable(name)).values()) {
    const began = performance.now();
    const problem = await roundTrip(models, model);
    const known = `window ${facts.windowTokens ?? "unknown"}, price ${facts.cost ? "known" : "unknown"}`;
    const detail =
      problem ?? `called a tool and used its result in ${Math.round(performance.now() - began)} ms (${known})`;
    findings.push({ subject: `Model ${model}`, works: !problem, detail: gate.clean(detail) });
  }
  return findings;
}

/** Returns what went wrong, if anything did. */
async function roundTrip(models: Models, model: string): Promise<string | undefined> {
  const messages: PromptMessage[] = [
    { role: "user", parts: [textPart("Use get_code for the front door, then tell me its code word.")] },
  ];
  const ask = () =>
    models.ask({
      model,
      settings: {},
      prompt: { system: "", tools: [tool], messages },
      cacheKey: null,
      signal: new AbortController().signal,
      onDelta() {},
    });

  const first = await ask();
  if (!first.ok) return first.error.message;
  const raw = first.parts.find((part) => part.type === "tool_call");
  if (!raw) return "it answered without calling the tool. Its server may need tool calling switched on";
  const input = raw.name === tool.name ? inputOf(raw) : `there is no tool named ${clip(raw.name, 128)}`;
  if (typeof input === "string") return `it made a call that could not be run: ${input}`;
  const call = {
    ...raw,
    id: newEntryId(),
    input,
    runner: "client",
    permission: "allow",
    rule: "always_allow",
  } as const;
  const parts = [...first.parts.filter((part) => part.type !== "tool_call"), call];

  const code = randomText(8);
  const results = [{ call_id: call.id, name: call.name, parts: [textPart(code)], is_error: false }];
  messages.push({ role: "assistant", parts }, { role: "tool", results });
  const second = await ask();
  if (!second.ok) return `it called the tool, and failed on the result. ${second.error.message}`;
  const said = second.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("");
  return said.includes(code)
    ? undefined
    : `it called the tool, and did not use the result: ${JSON.stringify(clip(said, 200))}`;
}

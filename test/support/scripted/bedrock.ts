import { crc32 } from "node:zlib";
import { argumentsOf, deltas, finishOf, idOf, type Json, message, usageOf, type Wire } from "./shapes.ts";

const having = (blocks: Json[], key: string): Json[] => blocks.flatMap((block) => block[key] ?? []);
const contentOf = (blocks: Json[]) => ({
  text: having(blocks, "text").join("\n"),
  images: having(blocks, "image").length,
});
const word = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");

/** Bedrock's Converse API, in AWS's binary event stream. */
export const bedrock: Wire = {
  read(body) {
    const messages = body.messages.flatMap(({ role, content }: Json) => {
      const calls = having(content, "toolUse").map(({ toolUseId, name, input }) => ({ id: toolUseId, name, input }));
      const reasoning = having(content, "reasoningContent").map(({ reasoningText }) => reasoningText);
      const results = having(content, "toolResult").map((result) =>
        message("tool", { ...contentOf(result.content), callId: result.toolUseId }),
      );
      const own = message(role, { ...contentOf(content), calls, reasoning });
      return results.length > 0 && !own.text ? results : [...results, own];
    });
    const tools = having(body.toolConfig?.tools ?? [], "toolSpec").map(({ name }) => name);
    return { system: contentOf(body.system ?? []).text, tools, messages };
  },

  write(reply, signature) {
    const { input, output, cached } = usageOf(reply);
    const blocks: [Json, Json[]][] = [];
    if (reply.reasoning)
      blocks.push([undefined, [{ reasoningContent: { text: reply.reasoning } }, { reasoningContent: { signature } }]]);
    if (reply.text) blocks.push([undefined, deltas(reply).map((text) => ({ text }))]);
    for (const [index, call] of (reply.calls ?? []).entries()) {
      blocks.push([
        { toolUse: { toolUseId: idOf(call, index), name: call.name } },
        [{ toolUse: { input: argumentsOf(call) } }],
      ]);
    }
    const usage = { inputTokens: input - cached, outputTokens: output, cacheReadInputTokens: cached };
    return {
      events: blocks.flatMap(([start, pieces], contentBlockIndex) => [
        ...(start ? [{ contentBlockStart: { contentBlockIndex, start } }] : []),
        ...pieces.map((delta) => ({ contentBlockDelta: { contentBlockIndex, delta } })),
        { contentBlockStop: { contentBlockIndex } },
      ]),
      closing: [
        { messageStop: { stopReason: finishOf(reply) === "tool" ? "tool_use" : "end_turn" } },
        { metadata: { usage } },
      ],
      error: { throttlingException: { message: "Too many requests" } },
    };
  },

  frame(event) {
    const [[type, payload]] = Object.entries(event) as [[string, Json]];
    const header = (name: string, value: string) =>
      Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]);
    const headers = Buffer.concat([header(":message-type", "event"), header(":event-type", type)]);
    const body = Buffer.from(JSON.stringify(payload));
    const prelude = Buffer.concat([word(16 + headers.length + body.length), word(headers.length)]);
    const most = Buffer.concat([prelude, word(crc32(prelude)), headers, body]);
    return Buffer.concat([most, word(crc32(most))]);
  },
};

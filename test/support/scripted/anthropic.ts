import { argumentsOf, deltas, demand, finishOf, idOf, type Json, message, usageOf, type Wire } from "./shapes.ts";

const blocksOf = (content: Json): Json[] => (typeof content === "string" ? [{ type: "text", text: content }] : content);
const ofType = (blocks: Json[], type: string) => blocks.filter((block) => block.type === type);

function contentOf(blocks: Json[]) {
  const texts = ofType(blocks, "text").map((block) => block.text);
  demand(
    texts.every((text) => /\S/.test(text)),
    "text content blocks must contain non-whitespace text",
  );
  return { text: texts.join("\n"), images: ofType(blocks, "image").length + ofType(blocks, "document").length };
}

export const anthropic: Wire = {
  read(body) {
    demand(body.max_tokens > 0, "max_tokens: Field required");
    demand(
      JSON.stringify(body).split('"cache_control"').length <= 5,
      "A maximum of 4 blocks with cache_control may be provided",
    );
    const messages = body.messages.flatMap(({ role, content }: Json) => {
      const blocks = blocksOf(content);
      demand(blocks.length > 0, "all messages must have non-empty content");
      if (role === "assistant") {
        const calls = ofType(blocks, "tool_use").map(({ id, name, input }) => ({ id, name, input }));
        const reasoning = ofType(blocks, "thinking").map(({ thinking, signature }) => ({ text: thinking, signature }));
        return message("assistant", { ...contentOf(blocks), calls, reasoning });
      }
      const results = ofType(blocks, "tool_result");
      demand(
        results.every((result, index) => blocks[index] === result),
        "tool_result blocks must come first",
      );
      const rest = blocks.slice(results.length);
      return [
        ...results.map((r) =>
          message("tool", { ...contentOf(blocksOf(r.content)), callId: r.tool_use_id, isError: !!r.is_error }),
        ),
        ...(rest.length > 0 ? [message("user", contentOf(rest))] : []),
      ];
    });
    return {
      system: contentOf(blocksOf(body.system ?? [])).text,
      tools: (body.tools ?? []).map((tool: Json) => tool.name),
      messages,
    };
  },

  write(reply, signature) {
    const { input, output, cached } = usageOf(reply);
    const blocks: [Json, Json[]][] = [];
    if (reply.reasoning) {
      const pieces = [
        { type: "thinking_delta", thinking: reply.reasoning },
        { type: "signature_delta", signature },
      ];
      blocks.push([{ type: "thinking", thinking: "" }, pieces]);
    }
    if (reply.text)
      blocks.push([{ type: "text", text: "" }, deltas(reply).map((text) => ({ type: "text_delta", text }))]);
    for (const [index, call] of (reply.calls ?? []).entries()) {
      const start = { type: "tool_use", id: idOf(call, index), name: call.name, input: {} };
      blocks.push([start, [{ type: "input_json_delta", partial_json: argumentsOf(call) }]]);
    }
    const usage = { input_tokens: input - cached, cache_read_input_tokens: cached, output_tokens: 1 };
    const stop_reason = { stop: "end_turn", tool: "tool_use", length: "max_tokens", refusal: "refusal" }[
      finishOf(reply)
    ];
    return {
      events: [
        { type: "message_start", message: { id: "msg_1", model: "scripted", role: "assistant", usage } },
        ...blocks.flatMap(([content_block, pieces], index) => [
          { type: "content_block_start", index, content_block },
          ...pieces.map((delta) => ({ type: "content_block_delta", index, delta })),
          { type: "content_block_stop", index },
        ]),
      ],
      closing: [
        { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: output } },
        { type: "message_stop" },
      ],
      error: { type: "error", error: { type: "overloaded_error", message: "Overloaded" } },
    };
  },
};

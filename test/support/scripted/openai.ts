import {
  argumentsOf,
  deltas,
  demand,
  finishOf,
  idOf,
  type Json,
  message,
  type SeenMessage,
  usageOf,
  type Wire,
} from "./shapes.ts";

function contentOf(content: Json) {
  const parts: Json[] = typeof content === "string" ? [{ text: content }] : (content ?? []);
  const texts = parts.filter((part) => "text" in part);
  return { text: texts.map((part) => part.text).join("\n"), images: parts.length - texts.length };
}

function parsed(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return demand(false, "tool call arguments are not valid JSON");
  }
}

const isSystem = ({ role }: Json) => role === "system" || role === "developer";

export const chat: Wire = {
  read(body) {
    demand(body.tools?.length !== 0, "[] is too short - 'tools'");
    demand(!(body.max_tokens && /^(gpt-5|o\d)/.test(body.model)), "'max_tokens' is not supported with this model");
    const messages = body.messages
      .filter((item: Json) => !isSystem(item))
      .map((item: Json) => {
        const content = contentOf(item.content);
        demand(
          item.role !== "tool" || content.images === 0,
          "Image URLs are only allowed for messages with role 'user'",
        );
        const calls = (item.tool_calls ?? []).map(({ id, function: f }: Json) => ({
          id,
          name: f.name,
          input: parsed(f.arguments),
        }));
        const reasoning = item.reasoning_content ? [{ text: item.reasoning_content }] : [];
        return message(item.role, { ...content, calls, reasoning, callId: item.tool_call_id });
      });
    const tools = (body.tools ?? []).map((tool: Json) => tool.function.name);
    return { system: contentOf(body.messages.find(isSystem)?.content).text, tools, messages };
  },

  write(reply) {
    const { input, output, cached } = usageOf(reply);
    const chunk = (delta: Json, finish_reason: string | null = null) => ({
      id: "c1",
      choices: [{ index: 0, delta, finish_reason }],
    });
    const calls = (reply.calls ?? []).map((call, index) => ({
      index,
      id: idOf(call, index),
      type: "function",
      function: { name: call.name, arguments: argumentsOf(call) },
    }));
    const usage = { prompt_tokens: input, completion_tokens: output, prompt_tokens_details: { cached_tokens: cached } };
    return {
      events: [
        chunk({ role: "assistant", reasoning_content: reply.reasoning }),
        ...deltas(reply).map((content) => chunk({ content })),
        ...calls.map((call) => chunk({ tool_calls: [call] })),
      ],
      closing: [
        chunk({}, { stop: "stop", tool: "tool_calls", length: "length", refusal: "content_filter" }[finishOf(reply)]),
        ...(reply.usage === null ? [] : [{ id: "c1", choices: [], usage }]),
        "[DONE]",
      ],
      error: { error: { message: "The server is overloaded", type: "server_error" } },
    };
  },
};

export const responses: Wire = {
  read(body) {
    const messages: SeenMessage[] = [];
    const assistant = () =>
      (messages.at(-1)?.role === "assistant"
        ? messages.at(-1)
        : messages[messages.push(message("assistant", {})) - 1]) as SeenMessage;
    for (const item of body.input.filter((entry: Json) => !isSystem(entry))) {
      demand(
        item.type !== "item_reference" || body.store !== false,
        "Items are not persisted when `store` is set to false",
      );
      if (item.type === "reasoning")
        assistant().reasoning.push({ text: contentOf(item.summary).text, signature: item.encrypted_content });
      else if (item.type === "function_call")
        assistant().calls.push({ id: item.call_id, name: item.name, input: parsed(item.arguments) });
      else if (item.type === "function_call_output")
        messages.push(message("tool", { ...contentOf(item.output), callId: item.call_id }));
      else if (item.role === "assistant") assistant().text += contentOf(item.content).text;
      else messages.push(message("user", contentOf(item.content)));
    }
    const tools = (body.tools ?? []).map((tool: Json) => tool.name);
    return { system: contentOf(body.input.find(isSystem)?.content).text, tools, messages };
  },

  write(reply, signature) {
    const { input, output, cached } = usageOf(reply);
    const items: [Json, Json[]][] = [];
    if (reply.reasoning) {
      const delta = { type: "response.reasoning_summary_text.delta", summary_index: 0, delta: reply.reasoning };
      items.push([{ type: "reasoning", id: "rs_1", encrypted_content: signature }, [delta]]);
    }
    if (reply.text)
      items.push([
        { type: "message", id: "msg_1" },
        deltas(reply).map((delta) => ({ type: "response.output_text.delta", delta })),
      ]);
    for (const [index, call] of (reply.calls ?? []).entries()) {
      const item = {
        type: "function_call",
        id: `fc_${index}`,
        call_id: idOf(call, index),
        name: call.name,
        status: "completed",
      };
      items.push([{ ...item, arguments: argumentsOf(call) }, []]);
    }
    const usage = { input_tokens: input, output_tokens: output, input_tokens_details: { cached_tokens: cached } };
    return {
      events: [
        { type: "response.created", response: { id: "resp_1", created_at: 1, model: "scripted" } },
        ...items.flatMap(([item, pieces], output_index) => [
          { type: "response.output_item.added", output_index, item },
          ...pieces.map((piece) => ({ ...piece, item_id: item.id, output_index })),
          { type: "response.output_item.done", output_index, item },
        ]),
      ],
      closing: [{ type: "response.completed", response: { usage } }],
      error: {
        type: "error",
        sequence_number: 1,
        error: { type: "server_error", code: "server_error", message: "overloaded" },
      },
    };
  },
};

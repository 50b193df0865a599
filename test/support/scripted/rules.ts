import { demand, type SeenMessage } from "./shapes.ts";

export function isWellFormed(value: unknown): boolean {
  if (typeof value === "string") return value.isWellFormed();
  return (
    typeof value !== "object" ||
    value === null ||
    Object.entries(value).every(([key, item]) => key.isWellFormed() && isWellFormed(item))
  );
}

/** The rules that all real providers hold a conversation to. */
export function checkConversation(messages: SeenMessage[], signature: string): void {
  demand(messages[0]?.role === "user", "the first message must be the user's");
  demand(messages.at(-1)?.role !== "assistant", "the conversation must not end with the assistant");
  const used = new Set<string>();
  let unanswered: string[] = [];
  for (const message of messages) {
    demand(
      /\S/.test(message.text) || message.images > 0 || message.calls.length > 0,
      `a ${message.role} message is empty`,
    );
    if (message.role === "tool") {
      demand(unanswered.includes(message.callId ?? ""), `unexpected tool_use_id ${message.callId}`);
      unanswered = unanswered.filter((id) => id !== message.callId);
      continue;
    }
    demand(unanswered.length === 0, `tool_use ids were found without tool_result blocks: ${unanswered.join()}`);
    for (const { id, name, input } of message.calls) {
      demand(/^[\w-]{1,40}$/.test(id) && !used.has(id), `tool_use ids must be unique and legal: ${id}`);
      demand(/^[\w-]{1,128}$/.test(name), `illegal tool name ${name}`);
      demand(typeof input === "object" && input !== null && !Array.isArray(input), "tool input must be an object");
      used.add(id);
      unanswered.push(id);
    }
    for (const thought of message.reasoning)
      demand((thought.signature ?? signature) === signature, "Invalid `signature` in `thinking` block");
  }
  demand(unanswered.length === 0, `tool_use ids were found without tool_result blocks: ${unanswered.join()}`);
}

import type { Preview } from "../protocol/events.ts";
import { replyEventIds } from "../protocol/ids.ts";
import type { ModelDelta } from "../protocol/prompt.ts";
import type { TextGate } from "../protocol/text.ts";

/**
 * Turns a reply's deltas into previews of the events that it will show as. Previews must add up to a prefix of the
 * final text, so the end of a delta is held back while the text gate might still change it.
 */
export function previewer(entryId: string, gate: TextGate, publish: (preview: Preview) => void) {
  const ids = replyEventIds(entryId);
  const started = new Set<string>();
  const start = (type: "agent.thinking" | "agent.message", id: string) => {
    if (!started.has(id)) publish({ type: "event_start", event: { type, id } });
    started.add(id);
  };
  const held: string[] = [];

  return (delta: ModelDelta): void => {
    if (delta.type === "reasoning") return start("agent.thinking", ids.thinking);
    const { index } = delta;
    const pending = gate.scrub((held[index] ?? "") + delta.text);
    const settled = pending.length - gate.unsettledChars(pending);
    held[index] = pending.slice(settled);
    // A part's first delta goes out even if empty, as the SDKs throw when an index is skipped.
    const isFirst = !started.has(`${index}`);
    started.add(`${index}`);
    if (settled === 0 && !isFirst) return;
    start("agent.message", ids.message);
    const content = { type: "text", text: pending.slice(0, settled).toWellFormed() } as const;
    publish({ type: "event_delta", event_id: ids.message, delta: { type: "content_delta", index, content } });
  };
}

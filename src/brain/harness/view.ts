import type { HarnessCall, HarnessItem, HarnessView } from "../../protocol/harness.ts";
import { partsOf, textOf } from "../../session/context/parts.ts";
import { memoised } from "../../session/context/size.ts";
import type { HistoryItem, Round } from "../../session/history.ts";
import { infoOf, type Situated } from "../../tools/parts.ts";

/** All that a harness sees of a session: a frozen copy, so that nothing it does reaches the fold. */
export function harnessView(situated: Situated, own: unknown): HarnessView {
  const { settings, history, turn } = situated.state;
  return frozen({
    session: infoOf(situated),
    state: own,
    system: settings.agent.system ?? "",
    history: history.map(itemOf),
    turnStart: turn.since,
  });
}

const itemOf = memoised((item: HistoryItem): HarnessItem => {
  if (item.type !== "round") return { type: item.type, position: item.seq, text: textOf(partsOf(item.content)) };
  const text = item.parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
  return { type: "reply", position: item.seq, text, calls: structuredClone(callsOf(item)) };
});

function callsOf({ parts, results }: Round): HarnessCall[] {
  return parts
    .filter((part) => part.type === "tool_call")
    .map(({ id, name, input }) => {
      const { content = [], is_error = true, fence } = results[id] ?? {};
      return { id, name, input, result: textOf(partsOf(content)), isError: is_error, marks: fence?.marks ?? [] };
    });
}

export function frozen<Value>(value: Value): Value {
  if (typeof value !== "object" || value === null || Object.isFrozen(value) || ArrayBuffer.isView(value)) return value;
  const isCollection = value instanceof Map || value instanceof Set;
  // `Object.freeze` does not reach what these hold. An entry that changed one in place would count each time it is folded.
  if (isCollection) Object.defineProperties(value, { set: refused, add: refused, delete: refused, clear: refused });
  for (const part of [...Object.values(Object.freeze(value)), ...(isCollection ? value : [])]) frozen(part);
  return value;
}

const refused = {
  value() {
    throw new TypeError("Cannot change a Map or a Set that is frozen: change a copy");
  },
};

import type { Entry, FactOf } from "../protocol/entries.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import type { Layers } from "../protocol/tree.ts";
import type { Effect } from "./actions.ts";
import type { SandboxState, SessionState, ThreadState } from "./state.ts";

/** What the log says of each sandbox's files: which calls have changed them, and which of those are stored. */

const untouched: SandboxState = { changedAt: 0, storedAt: 0, pending: [], unsaved: [] };
const unsavedKept = 20;

export function sandboxStateOf({ sandboxes }: Pick<SessionState, "sandboxes">, id: string): SandboxState {
  return sandboxes[id] ?? untouched;
}

export function touched(
  state: ThreadState,
  { sandbox_id: id, call_id }: FactOf<"tool.finished">,
): Partial<ThreadState> {
  const attached = state.settings.sandboxes.find((sandbox) => sandbox.id === id);
  if (!attached) return {};
  const { seq } = state;
  const before = sandboxStateOf(state, attached.id);
  const keeps = attached.options.checkpoints?.enabled !== false;
  const pending = keeps ? [...before.pending, { call_id, seq }] : [];
  return { sandboxes: { ...state.sandboxes, [attached.id]: { ...before, changedAt: seq, pending } } };
}

export function checkpointed(state: ThreadState, fact: FactOf<"sandbox.checkpointed">): Partial<ThreadState> {
  const before = sandboxStateOf(state, fact.sandbox_id);
  const unsaved = fact.checkpoints.reduce(
    (ids, checkpoint) => ("tree" in checkpoint ? [] : [...ids, checkpoint.call_id].slice(-unsavedKept)),
    before.unsaved,
  );
  const pending = before.pending.filter(({ seq }) => !fact.checkpoints.some((checkpoint) => checkpoint.seq === seq));
  return { sandboxes: { ...state.sandboxes, [fact.sandbox_id]: { ...before, storedAt: state.at, pending, unsaved } } };
}

/** These sandboxes' files were set by something other than a call. */
export function setFromOutside(state: ThreadState, ids: readonly string[]): ThreadState["sandboxes"] {
  const changed = ids.map((id) => [id, { ...sandboxStateOf(state, id), changedAt: state.seq }] as const);
  return { ...state.sandboxes, ...Object.fromEntries(changed) };
}

/** Within a turn, a store that would come soon after the last one waits, so that quick calls share a blob. */
export function checkpointsDue(state: SessionState, { atOnce }: { atOnce: boolean }): Effect[] {
  return state.settings.sandboxes.flatMap((sandbox): Effect[] => {
    const { pending, storedAt } = sandboxStateOf(state, sandbox.id);
    const notBefore = atOnce || storedAt === 0 ? 0 : storedAt + limits.checkpointEveryMs;
    return pending.length > 0 ? [{ type: "checkpoint", sandbox, notBefore }] : [];
  });
}

export interface Kept {
  readonly sandboxId: string;
  /** The position of the log from which the sandbox had these files. */
  readonly position: number;
  readonly layers: Layers;
}

/** The files that an entry names. The store holds on to them in the same transaction. */
export function keptBy({ fact, seq }: Pick<Entry, "fact" | "seq">): Kept[] {
  switch (fact.type) {
    case "sandbox.checkpointed":
      return fact.checkpoints.flatMap((checkpoint) =>
        "tree" in checkpoint
          ? { sandboxId: fact.sandbox_id, position: checkpoint.seq, layers: { ...fact.lower, own: checkpoint.tree } }
          : [],
      );
    case "sandbox.changed":
      return [{ sandboxId: fact.sandbox_id, position: seq, layers: fact.layers }];
    case "session.rewound":
    case "session.forked":
      return Object.entries(fact.layers).map(([sandboxId, layers]) => ({ sandboxId, position: seq, layers }));
    default:
      return [];
  }
}

/** The calls whose changes a rebuild would lose, in words for the model. Null if the session has changed nothing there. */
export function callsAtRisk(state: ThreadState, sandboxId: string): string[] | null {
  const { changedAt, pending, unsaved } = sandboxStateOf(state, sandboxId);
  if (changedAt === 0) return null;
  const ids = [...unsaved, ...pending.map(({ call_id }) => call_id)];
  if (ids.length === 0) return [];
  const history = Object.values(state.tree.threads).flatMap((thread) => thread.history);
  const parts = history.flatMap((item) => (item.type === "round" ? item.parts : []));
  return ids.map((id) => {
    const call = parts.find((part) => part.type === "tool_call" && part.id === id);
    const named =
      call?.type === "tool_call" ? `${call.name} ${clip(JSON.stringify(call.input), 80)}` : "an earlier call";
    // The reaper stores what a failed checkpoint left on the hand, and the log does not hear of that.
    return unsaved.includes(id) ? `${named} (unless a later try stored it, so check)` : named;
  });
}

import { newEntryId } from "../../protocol/ids.ts";
import type { RawCall } from "../../protocol/prompt.ts";
import type { Effect } from "../../session/actions.ts";
import { givingUp } from "../../session/stops.ts";
import { overQuota } from "../quota.ts";
import type { Outcome, Performer } from "../world.ts";

/** Makes a harness's move an entry. Its calls get their verdicts just as a model's do. */
export async function makeMove(performer: Performer, { move }: Effect & { type: "move" }): Promise<Outcome[]> {
  if (move.type === "append") return [{ fact: { type: "harness.appended", entry: move.entry } }];
  if (move.type === "note") return [{ fact: { type: "harness.noted", text: move.text } }];

  const { gateway, gate } = performer.world;
  const { text, calls = [] } = move;
  const error = calls.length > 0 && (await overQuota(performer));
  if (error) return [{ fact: givingUp(performer.latest(), error) }];
  const said = text === undefined ? [] : [{ type: "text", text } as const];
  const asked = calls.map(
    ({ name, input }): RawCall => ({ type: "tool_call", name, arguments: JSON.stringify(input) }),
  );
  const id = newEntryId();
  const reply = { ok: true as const, ending: "complete" as const, parts: [...said, ...asked] };
  const { parts, records } = gate.clean(await gateway.review(performer, id, reply));
  return [{ id, fact: { type: "harness.replied", parts } }, ...records.map((fact) => ({ fact }))];
}

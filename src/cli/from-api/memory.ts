import { z } from "zod";
import type { BodyOf } from "../../client/contracts.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { memoryLimits, memoryStoreCreate } from "../../protocol/memory.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { knownPart, resource } from "./convert.ts";
import { type Copying, joined, type Outcome, reasonFor } from "./copying.ts";

type Body = BodyOf<"POST", "/drover/v1/imports/memory_stores">;

const memories = z.array(z.object({ id: z.string(), path: z.string(), content: z.string() }));
const versions = z.array(z.object({ memory_id: z.string(), drover: z.object({ marks: z.array(z.string()) }) }));

export async function copyMemoryStore({ source, client, dry_run }: Copying, shown: unknown): Promise<Outcome> {
  const store = source.read(resource, shown, "memory store");
  const { id, created_at, updated_at, archived_at } = store;
  const { params, left_out } = knownPart(store, memoryStoreCreate.shape);
  const drover = isJsonObject(store.drover) ? { end_user: store.drover.end_user ?? undefined } : undefined;

  // What another Drover holds to be untrusted stays so.
  const marks = new Map<string, readonly Mark[]>();
  if (drover)
    for await (const items of source.pages(`/v1/memory_stores/${id}/memory_versions`))
      for (const { memory_id, drover: own } of source.read(versions, items, "list of versions"))
        marks.set(memory_id, withMarks(marks.get(memory_id) ?? [], own.marks));

  const parts: Outcome[] = [];
  const query = { view: "full", limit: `${memoryLimits.fullPageSizeMax}` };
  try {
    for await (const items of source.pages(`/v1/memory_stores/${id}/memories`, query)) {
      const given = source
        .read(memories, items, "list of memories")
        .map((each) => ({ ...each, marks: marks.get(each.id) }));
      // The server checks it.
      const body = { ...params, drover, id, created_at, updated_at, archived_at, dry_run, memories: given } as Body;
      parts.push(await client.post("/drover/v1/imports/memory_stores", { body }));
    }
  } catch (error) {
    if (parts.length === 0) throw error;
    left_out.push(`the rest of its memories: ${reasonFor(error)}`);
  }
  return joined([...parts, { outcome: "unchanged", left_out }]);
}

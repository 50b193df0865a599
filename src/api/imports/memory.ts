import type { z } from "zod";
import { ApiError, describeProblem, invalid } from "../../protocol/errors.ts";
import { type Imported, memoryId, type memoryStoreImport } from "../../protocol/imports.ts";
import { memoryCreate } from "../../protocol/memory.ts";
import { clip } from "../../protocol/text.ts";
import { findResource, saveResource } from "../../store/catalog.ts";
import { findMemories, hasHadMemory, isUnchanged, saveMemory } from "../../store/memory/memories.ts";
import type { Writing } from "../../store/memory/rows.ts";
import type { Transaction } from "../../store/store.ts";
import type { Starter } from "../managed/start.ts";
import { newMemoryStore } from "../memory/stores.ts";
import { isAlike } from "./alike.ts";

type Given = z.infer<typeof memoryStoreImport>;

const importedMemory = memoryCreate.extend({ id: memoryId });

export async function importMemoryStore(tx: Transaction, call: Starter, given: Given): Promise<Omit<Imported, "type">> {
  const { tenant, actor, now } = call;
  const { id, created_at, updated_at, archived_at } = given;
  const store = { ...newMemoryStore(given, now, given.drover?.end_user), id, created_at, updated_at, archived_at };
  const here = await findResource(tx, "memory_stores", tenant, id);
  if (here && here.drover.end_user !== store.drover.end_user)
    throw invalid("drover.end_user: the store of this id here has another");
  if (here?.archived_at && !archived_at) return { outcome: "differs", left_out: [] };
  if (!here) await saveResource(tx, "memory_stores", tenant, store);

  const writing = { tenant, storeId: id, now, by: { type: "api_actor", api_key_id: actor } } as const;
  const left_out: string[] = [];
  let hasGrown = false;
  for (const memory of given.memories) {
    try {
      hasGrown = (await importMemory(tx, writing, memory)) || hasGrown;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      left_out.push(`memory ${clip(memory.path, 200)}: ${error.message}`);
    }
  }
  return {
    outcome: !here ? "added" : hasGrown ? "extended" : isAlike(here, store) ? "unchanged" : "differs",
    left_out,
  };
}

/** Returns whether it was missing. A refusal comes before any write. */
async function importMemory(tx: Transaction, writing: Writing, { marks, ...given }: Given["memories"][number]) {
  const { error } = importedMemory.safeParse(given);
  if (error) throw invalid(describeProblem(error, "memory"));
  const { id, path, content } = given;
  const [here] = await findMemories(tx, writing, "id", [id], "basic");
  if (here && isUnchanged(here, path, content)) return false;
  if (here) throw invalid("it differs here, and was left as it is");
  if (await hasHadMemory(tx, writing, id)) throw invalid("it has been deleted here");
  await saveMemory(tx, { ...writing, marks }, undefined, path, content, id);
  return true;
}

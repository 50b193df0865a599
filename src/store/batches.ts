import { limits } from "../protocol/limits.ts";

/** Rows or ids in lists that each fit one statement, whose size and parameters both databases limit. */
export function* batchesOf<Item>(items: readonly Item[]): Generator<Item[]> {
  for (let from = 0; from < items.length; from += limits.logBatchEntries)
    yield items.slice(from, from + limits.logBatchEntries);
}

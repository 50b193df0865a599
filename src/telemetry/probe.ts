import { limits } from "../protocol/limits.ts";

/**
 * Asks something that may be slow or away, and gives nothing if it fails or takes long. However many callers there are,
 * one question is under way at a time, and its answer is used for a moment more.
 */
export function probe<T>(ask: () => Promise<T>): () => Promise<T | undefined> {
  let answer: Promise<T | undefined>;
  let staleAt = 0;
  return async () => {
    if (performance.now() >= staleAt) {
      staleAt = Infinity;
      answer = ask()
        .catch(() => undefined)
        .finally(() => (staleAt = performance.now() + limits.probeReuseMs));
    }
    const late = Promise.withResolvers<undefined>();
    using _ = setTimeout(late.resolve, limits.probeMs, undefined);
    return await Promise.race([answer, late.promise]);
  };
}

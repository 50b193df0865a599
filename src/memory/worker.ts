import { searchLimits } from "./limits.ts";

export interface Worker extends AsyncDisposable {
  wake(): void;
}

/** Once woken, repeats `step` until it says that it found nothing to do. After a failure it wakes by itself, later each time. */
export function startWorker(step: (stop: AbortSignal) => Promise<boolean>, report: (error: unknown) => void): Worker {
  const stopping = new AbortController();
  let queued = false;
  let work = Promise.resolve();
  let failures = 0;
  let retry: NodeJS.Timeout | undefined;

  async function drain(): Promise<void> {
    queued = false;
    clearTimeout(retry);
    try {
      while (!stopping.signal.aborted && (await step(stopping.signal))) failures = 0;
    } catch (error) {
      if (stopping.signal.aborted) return;
      report(error);
      retry = setTimeout(wake, Math.min(searchLimits.retryFirstMs * 2 ** failures++, searchLimits.retryMaxMs));
    }
  }

  function wake(): void {
    if (queued) return;
    queued = true;
    work = work.then(drain);
  }

  return {
    wake,
    async [Symbol.asyncDispose]() {
      stopping.abort();
      clearTimeout(retry);
      await work;
    },
  };
}

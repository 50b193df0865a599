import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { Errand } from "../store/queue/errand.ts";
import type { SharedWork } from "../store/queue/queue.ts";
import { searchLimits } from "./limits.ts";

export interface Worker extends AsyncDisposable {
  wake(): void;
}

/**
 * Once woken, repeats `step` until it says that it found nothing to do. After a failure it wakes by itself, later each
 * time. With `share`, waking it on any node makes it run on one.
 */
export function startWorker(
  step: (stop: AbortSignal) => Promise<boolean>,
  report: Report,
  share?: (run: () => Promise<void>) => SharedWork,
): Worker {
  const stopping = new AbortController();
  let failures = 0;
  let retry: NodeJS.Timeout | undefined;

  async function drain(): Promise<void> {
    clearTimeout(retry);
    try {
      while (!stopping.signal.aborted && (await step(stopping.signal))) failures = 0;
    } catch (error) {
      if (stopping.signal.aborted) return;
      report(error);
      retry = setTimeout(wake, Math.min(searchLimits.retryFirstMs * 2 ** failures++, searchLimits.retryMaxMs));
    }
  }

  const errand = new Errand(drain, report);
  const shared = share?.(() => {
    errand.ask();
    return errand.settled();
  });
  const wake = () => (shared ?? errand).ask();
  // A node can die between a commit and its asking, or stop with work left.
  const looks = shared && setInterval(wake, limits.indexLookMs).unref();

  return {
    wake,
    async [Symbol.asyncDispose]() {
      stopping.abort();
      shared?.[Symbol.dispose]();
      clearInterval(looks);
      clearTimeout(retry);
      await errand.settled();
    },
  };
}

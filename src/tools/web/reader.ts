import { once } from "node:events";
import { extname } from "node:path";
import { Worker } from "node:worker_threads";
import PQueue from "p-queue";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";

const threadFile = new URL(`./thread${extname(import.meta.filename)}`, import.meta.url);

/** Turns pages into Markdown on other threads, where one that takes too long or too much memory can be ended. */
export class PageReader {
  readonly #queue = new PQueue({ concurrency: limits.webConvertersMax });
  /** Each with the timer that will end it. */
  readonly #idle = new Map<Worker, NodeJS.Timeout>();
  /** How many pages each tenant has in the queue. */
  readonly #queued = new Map<string, number>();

  /** Undefined for a page that is too much for it. A tenant's first page goes before another's second. */
  async markdownOf(
    tenant: string,
    page: { html: string; url: string },
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const priority = -this.#count(tenant, 1);
    try {
      return await this.#queue.add(() => this.#convert(page, signal), { signal, priority });
    } finally {
      this.#count(tenant, -1);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#idle.keys()].map((worker) => this.#end(worker)));
  }

  #count(tenant: string, more: number): number {
    const count = (this.#queued.get(tenant) ?? 0) + more;
    if (count > 0) this.#queued.set(tenant, count);
    else this.#queued.delete(tenant);
    return count;
  }

  async #convert(page: { html: string; url: string }, signal: AbortSignal): Promise<string | undefined> {
    const worker = this.#take();
    try {
      worker.postMessage(page);
      const [text] = await once(worker, "message", {
        signal: AbortSignal.any([signal, timeoutSignal(limits.webConvertMs)]),
      });
      this.#idle.set(worker, setTimeout(() => void this.#end(worker), limits.webConverterIdleMs).unref());
      return text as string;
    } catch {
      await this.#end(worker);
      return undefined;
    }
  }

  #take(): Worker {
    const resourceLimits = { maxOldGenerationSizeMb: limits.webConvertBytes / 2 ** 20 };
    const [worker = new Worker(threadFile, { resourceLimits, env: {} }).on("error", () => {})] = this.#idle.keys();
    this.#forget(worker);
    worker.unref();
    return worker;
  }

  #end(worker: Worker): Promise<number> {
    this.#forget(worker);
    return worker.terminate();
  }

  #forget(worker: Worker): void {
    clearTimeout(this.#idle.get(worker));
    this.#idle.delete(worker);
  }
}

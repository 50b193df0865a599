import { once } from "node:events";
import { parentPort, Worker, workerData } from "node:worker_threads";
import PQueue from "p-queue";
import { limits } from "../protocol/limits.ts";

interface Side {
  readonly name: string;
  readonly text: string;
}

const role = "patcher";
const turns = new PQueue({ concurrency: 1 });
const open = new Set<Patcher>();
let thread: Worker | undefined;

/**
 * Makes unified patches on a second thread, which lasts while any of these is open. A file of many short lines takes seconds,
 * and even the library's asynchronous mode splits and joins it in one go.
 */
export class Patcher implements Disposable {
  constructor() {
    open.add(this);
  }

  /** Undefined past `diffEditsMax`. */
  patchOf(before: Side, after: Side): Promise<string | undefined> {
    return turns.add(async () => {
      thread ??= new Worker(import.meta.filename, { workerData: role, env: {} }).on("error", endThread);
      thread.postMessage([before, after]);
      const [patch] = await once(thread, "message");
      return patch as string | undefined;
    });
  }

  [Symbol.dispose](): void {
    open.delete(this);
    if (open.size === 0) endThread();
  }
}

function endThread(): void {
  void thread?.terminate();
  thread = undefined;
}

async function answer([a, b]: [Side, Side]): Promise<void> {
  const { createTwoFilesPatch, FILE_HEADERS_ONLY } = await import("diff");
  const options = { context: 3, maxEditLength: limits.diffEditsMax, headerOptions: FILE_HEADERS_ONLY };
  parentPort?.postMessage(createTwoFilesPatch(a.name, b.name, a.text, b.text, undefined, undefined, options));
}

if (workerData === role) parentPort?.on("message", (sides: [Side, Side]) => void answer(sides));

import { join } from "node:path";
import { type HandMethod, type HandRequest, type HandResults, handProtocol } from "../protocol/hand.ts";
import { sessionKey } from "../protocol/ids.ts";
import { Calls } from "./calls.ts";
import { cellAt } from "./cell.ts";
import type { Driver, Guest } from "./drivers/driver.ts";
import { withEgress } from "./egress/report.ts";
import { Journal } from "./journal.ts";
import { Mounts } from "./mounts.ts";
import { Sandboxes, type SandboxTarget } from "./sandboxes.ts";
import { runTool } from "./tools/run-tool.ts";
import type { ToolContext } from "./tools/script.ts";
import { exportChunk, importChunk } from "./tools/transfer.ts";

export interface Hand {
  answer(request: HandRequest): Promise<HandResults[HandMethod]>;
  /** Resolves when the calls that are now running have ended. */
  settled(): Promise<void>;
  close(): Promise<void>;
}

/** The hand's protocol, whatever carries the messages. */
export async function openHand(paths: { journal: string; sandboxes: string }, driver: Driver): Promise<Hand> {
  const journal = await Journal.open(paths.journal);
  const sandboxes = new Sandboxes(paths.sandboxes, driver);
  const inSandbox = <T>(target: SandboxTarget, work: (context: ToolContext) => Promise<T>) =>
    sandboxes.use(target, (guest) => work({ guest, signal: new AbortController().signal }));
  const calls = new Calls(journal, ({ name, input, ...target }, signal) =>
    sandboxes.use(target, async (start, proxy) => {
      let used: Guest | undefined;
      const guest = async () => (used = await start());
      const result = withEgress(
        await runTool({ guest, signal, hasProxy: proxy !== undefined }, name, input),
        proxy?.report() ?? [],
      );
      return { ...result, changed: used && mountsOf(target).changed() };
    }),
  );

  const mountsOf = ({ session, mounts = [] }: Pick<SandboxTarget, "session"> & Partial<SandboxTarget>) =>
    new Mounts(cellAt(join(paths.sandboxes, sessionKey(session)), { mounts, quotas: {} }));

  async function answer(request: HandRequest): Promise<HandResults[HandMethod]> {
    // A call is turned away by its epoch.
    const needsSandbox = "mounts" in request && request.method !== "execute";
    if (needsSandbox && journal.isRetired(sessionKey(request.session)))
      throw new Error("The session's sandbox has been destroyed.");
    switch (request.method) {
      case "hello":
        return { protocol: handProtocol, journal: journal.id, pid: process.pid };
      case "execute":
        return calls.execute(request);
      case "cancel":
        return calls.cancel(request);
      case "release":
        calls.release(request.session, request.call_ids);
        return null;
      case "destroy":
        // The files go even if the journal has no room to say so: that is how a full disk gets mended.
        await calls.retire(request.session).finally(() => sandboxes.destroy(request.session));
        return null;
      case "import":
        await inSandbox(request, (context) => importChunk(context, request.transfer, request.data));
        return null;
      case "export":
        return {
          data: await inSandbox(request, (context) => exportChunk(context, request.transfer, request.chunk)),
        };
      case "versions":
        return mountsOf(request).versions();
      case "put_files":
        await sandboxes.use(request, async (sandbox) => (await sandbox()) && mountsOf(request).put(request));
        return null;
      case "changes":
        return sandboxes.use(
          request,
          async (sandbox) => (await sandbox()) && mountsOf(request).changes(request.mount, request.bytes_max),
        );
      case "goodbye":
        return null;
    }
  }

  return {
    answer,
    settled: () => calls.settled(),
    async close() {
      await sandboxes.stopAll();
      await journal.close();
    },
  };
}

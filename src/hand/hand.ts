import { mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Duplex } from "node:stream";
import { digestOf } from "../blobs/blobs.ts";
import {
  type HandInfo,
  type HandRequest,
  type HandRequestOf,
  type HandResults,
  handProtocol,
} from "../protocol/hand.ts";
import { sessionKey } from "../protocol/ids.ts";
import type { HandLoad } from "../protocol/joining.ts";
import type { JsonObject } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import { Calls } from "./calls.ts";
import { removeTree } from "./cell.ts";
import { Cells } from "./cells.ts";
import { liveMaxOf } from "./descriptors.ts";
import type { Host } from "./drivers/driver.ts";
import { ownDrivers } from "./drivers/index.ts";
import { forward } from "./forward.ts";
import { Journal } from "./journal.ts";
import { LowerLayers } from "./layers.ts";
import { markAtWork } from "./machine.ts";
import { loadModules } from "./modules.ts";
import { openWarden } from "./quotas/open.ts";
import { prepareCall } from "./run-call.ts";
import { refOf, Sandboxes } from "./sandboxes.ts";
import type { ToolContext } from "./tools/script.ts";
import { exportChunk, importArchive, removePaths } from "./tools/transfer.ts";
import { Transfers } from "./transfers.ts";
import { findRclone } from "./volumes/rclone.ts";

type Question = Exclude<HandRequest, { method: "forward" }>;

export interface Hand {
  info(): HandInfo;
  load(): HandLoad;
  answer(request: Question): Promise<HandResults[Question["method"]]>;
  forward(request: HandRequestOf<"forward">): Promise<Duplex>;
  /** Resolves when the calls that are now running have ended. */
  settled(): Promise<void>;
  /** Stops every call and every process. Outcomes and files stay. */
  interrupt(): Promise<void>;
  /** For an exit that cannot wait for `close`, and that is no crash of the machine. */
  leaveInOrder(): void;
  close(): Promise<void>;
}

export interface HandOptions extends Omit<Host, "scratch"> {
  readonly journal: string;
  readonly sandboxes: string;
  readonly modules: readonly string[];
}

/** The hand's protocol, whatever carries the messages. */
export async function openHand({
  journal: journalFile,
  sandboxes: root,
  modules,
  ...machine
}: HandOptions): Promise<Hand> {
  // Its lock comes first: all that follows assumes that the last hand is dead.
  const journal = await Journal.open(journalFile);
  const host = { ...machine, scratch: join(root, ".scratch") };
  await removeTree(host.scratch);
  mkdirSync(host.scratch, { recursive: true });
  const { drivers, tools } = await loadModules(modules, { host, drivers: ownDrivers(host) });
  const warden = await openWarden(digestOf(resolve(journalFile)).slice(0, 16));
  const cells = new Cells(root, warden);
  const transfers = new Transfers(join(host.scratch, "transfers"));
  const layers = new LowerLayers(join(root, ".layers"), host.scratch);
  const sandboxes = new Sandboxes({
    journal,
    cells,
    layers,
    transfers,
    drivers,
    warden,
    cache: host.cache,
    liveMax: liveMaxOf(),
  });
  const atWork = await markAtWork(root, () => sandboxes.distrust());

  let chores = Promise.allSettled(cells.strays().map((folder) => cells.remove(folder))).then(() => {});
  const tidying = setInterval(
    () => void (chores = chores.then(() => sandboxes.tidy()).catch(console.error)),
    limits.reapEveryMs,
  );

  const calls = new Calls(journal, (request) => prepareCall(sandboxes.require(request.sandbox), tools, request));
  const proxiesOf = (tenant: string) => sandboxes.of(tenant).flatMap(({ proxy }) => proxy ?? []);

  const info = (): HandInfo => ({
    protocol: handProtocol,
    journal: journal.id,
    pid: process.pid,
    drivers: [...drivers].map(([name, driver]) => ({
      name,
      isolation: driver.isolation,
      unavailable: driver.unavailable?.() ?? null,
      quotas: warden.enforcement(driver.isolation),
      shows_volumes: !!driver.showsVolumes && !!findRclone(host.cache),
    })),
    tools: [...tools.values()].map(({ name, description, input_schema }) => ({
      name,
      description,
      input_schema: input_schema as JsonObject,
    })),
  });

  const load = (): HandLoad => ({ ...sandboxes.load(), calls: calls.running });

  async function inSandbox<T>(ref: SandboxRef, work: (context: ToolContext) => Promise<T>): Promise<T> {
    const sandbox = sandboxes.require(ref);
    using _ = sandbox.use();
    return await work({ guest: async () => (await sandbox.awake()).guest, signal: new AbortController().signal });
  }

  async function answer(request: Question): Promise<HandResults[Question["method"]]> {
    switch (request.method) {
      case "hello":
        return info();
      case "ping":
      case "goodbye":
        return null;

      case "execute":
        return calls.execute(request);
      case "attach":
        return calls.attach(request);
      case "cancel":
        return calls.cancel(request);
      case "forget":
        calls.forget(request.session, request.call_ids);
        return null;
      case "retire":
        for (const { loans } of proxiesOf(request.session.tenant)) loans.end(sessionKey(request.session));
        await calls.retire(request.session);
        return null;
      case "withdraw":
        for (const { loans } of proxiesOf(request.session.tenant))
          loans.withdraw(sessionKey(request.session), request.thread);
        return null;
      case "sessions":
        return journal.sessions().map(refOf);
      case "purge":
        await chores;
        await sandboxes.settled();
        journal.purge();
        return null;

      case "transfer":
        await transfers.write(request.transfer, request.offset, request.data);
        return null;
      case "open":
        return transfers.use(Object.values(request.supplied), () => sandboxes.open(request));
      case "checkpoint":
        return sandboxes.require(request.sandbox).nextOfCheckpoints(request);
      case "capture":
        sandboxes
          .require(request.sandbox)
          .capture(request.id, { session: request.session && sessionKey(request.session) });
        return null;
      case "load":
        return load();
      case "list":
        return sandboxes.list();
      case "reserve":
        return transfers.use(Object.values(request.supplied), () => sandboxes.reserve(request));
      case "unreserve":
        sandboxes.unreserve(request.holder);
        return null;
      case "reserves":
        return sandboxes.reserves();
      case "pause":
        await sandboxes.find(request.sandbox)?.pause(request.unused_ms);
        return null;
      case "stop":
        return sandboxes.require(request.sandbox).stopUnused(request.unused_ms, request);
      case "release":
        return sandboxes.release(request.sandbox, request.id);
      case "discard":
        await sandboxes.discard(request.sandbox);
        return null;
      case "destroy":
        // The files go before the journal needs room to say so: that is how a full disk gets mended.
        await sandboxes.destroy(request.sandbox);
        journal.retire(sessionKey(request.sandbox));
        return null;
      case "halt":
        await sandboxes.find(request.sandbox)?.halt();
        return null;
      case "block":
        for (const proxy of proxiesOf(request.tenant)) proxy.block(request.hosts);
        return null;

      case "import":
        return inSandbox(request.sandbox, async (context) => {
          const { transfer, remove, marks } = request;
          sandboxes.find(request.sandbox)?.trust.raise(marks);
          if (remove) await transfers.use([remove], () => removePaths(context, transfers.pathOf(remove)));
          await transfers.use([transfer], () => importArchive(context, transfer, transfers.pathOf(transfer)));
          sandboxes.find(request.sandbox)?.capture(transfer);
          return null;
        });
      case "export":
        return {
          data: await inSandbox(request.sandbox, (context) => exportChunk(context, request.transfer, request.chunk)),
        };
      case "put_files": {
        const { trust, mounts } = sandboxes.require(request.sandbox);
        trust.raise(request.marks);
        mounts.put(request);
        return null;
      }
      case "changes": {
        const { trust, mounts } = sandboxes.require(request.sandbox);
        return mounts.changes(request.mount, request.bytes_max).map((change) => ({ ...change, ...trust.shown }));
      }
    }
  }

  return {
    info,
    load,
    answer,
    forward: async ({ sandbox, port }) => forward(sandboxes.require(sandbox), port),
    settled: () => calls.settled(),
    interrupt: () => calls.interrupt(() => sandboxes.halt()),
    leaveInOrder: () => atWork[Symbol.dispose](),
    async close() {
      clearInterval(tidying);
      await chores;
      await sandboxes.close();
      await warden.close();
      atWork[Symbol.dispose]();
      await journal.close();
    },
  };
}

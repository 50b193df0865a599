import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { folderBlobs } from "../src/blobs/folder.ts";
import { removeTree } from "../src/hand/cell.ts";
import { newId } from "../src/protocol/ids.ts";
import { limits } from "../src/protocol/limits.ts";
import type { Layers } from "../src/protocol/tree.ts";
import { ReconnectingHand } from "../src/sandboxes/hand-client.ts";
import { dialLocalHand } from "../src/sandboxes/local-hand.ts";
import { fetchCaptures, openOn } from "../src/sandboxes/supply.ts";
import { openSqlite } from "../src/store/sqlite/database.ts";
import { Store } from "../src/store/store.ts";

const blueprint = {
  environment_id: "bench",
  driver: "bubblewrap",
  mounts: [],
  quotas: { memory_mb: limits.sandboxMemoryBytes / 2 ** 20, processes: limits.sandboxProcessesMax },
  checkpoints: { exclude: [], compacts: false },
  pool_max: 0,
};

/** A real hand and store with no brain, for timing their parts of a step alone. */
export async function startHand() {
  const data = mkdtempSync(join(tmpdir(), "drover-bench-"));
  const store = await Store.open(openSqlite(join(data, "drover.sqlite")), folderBlobs(join(data, "blobs")));
  const hand = new ReconnectingHand(() => dialLocalHand(data, process.env));
  const { journal } = await hand.info();
  return {
    async open(layers: Layers = {}) {
      const sandbox = { tenant: "bench", id: newId("sbx") };
      await openOn({ store, hand }, { sandbox, blueprint, layers });
      return {
        workspace: join(data, "hand", "sandboxes", sandbox.tenant, sandbox.id, "volume", "files", "workspace"),
        /** Returns the call's id. */
        async run(command: string): Promise<string> {
          const call = { session: sandbox, sandbox, epoch: 1, journal, call_id: newId("req") };
          const outcome = await hand.request({ method: "execute", ...call, name: "bash", input: { command } });
          if (outcome.status !== "finished" || outcome.result.is_error) throw new Error(JSON.stringify(outcome));
          return call.call_id;
        },
        captured: (id: string) => hand.request({ method: "checkpoint", sandbox, ids: [id] }),
        async stored(id: string) {
          const captured = (await fetchCaptures({ store, hand }, sandbox, [id])).captured[id];
          if (!captured || "problem" in captured) throw new Error(JSON.stringify(captured));
          return captured.tree;
        },
      };
    },
    async [Symbol.asyncDispose]() {
      await hand.close();
      await store.close();
      await setTimeout(1000);
      await removeTree(data);
    },
  };
}

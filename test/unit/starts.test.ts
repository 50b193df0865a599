import { availableParallelism } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Cells } from "../../src/hand/cells.ts";
import { Journal } from "../../src/hand/journal.ts";
import { Sandboxes } from "../../src/hand/sandboxes.ts";
import { limits } from "../../src/protocol/limits.ts";
import { scratchFolder, until } from "../support/processes.ts";

/** A driver whose starts hang until the test fails them. */
function hanging() {
  const starts = [];
  const start = () => new Promise((_, fail) => starts.push(() => fail(new Error("it hung"))));
  return { isolation: "bubblewrap", start, starts };
}

test("a crowd of sandboxes starts a few at a time, and holds up no other driver's", async () => {
  const root = scratchFolder();
  const [slow, other] = [hanging(), hanging()];
  const warden = { openDisk() {}, closeDisk() {}, admit: (cell) => cell };
  const journal = await Journal.open(join(root, "journal.sqlite"));
  const drivers = new Map(Object.entries({ slow, other }));
  const sandboxes = new Sandboxes({ journal, cells: new Cells(root, warden), warden, drivers });
  async function wake(id, driver) {
    const sandbox = { tenant: "default", id };
    const blueprint = { environment_id: "env", driver, mounts: [], quotas: {}, checkpoints: null, pool_max: 0 };
    await sandboxes.open({ sandbox, blueprint, layers: {}, supplied: {} });
    return sandboxes
      .require(sandbox)
      .awake()
      .catch((error) => error.message);
  }

  const atOnce = limits.sandboxStartsPerCore * availableParallelism();
  const crowd = Array.from({ length: atOnce }, (_, n) => wake(`first-${n}`, "slow"));
  await until(() => slow.starts.length === atOnce);
  const [unwanted, last, apart] = [wake("unwanted", "slow"), wake("last", "slow"), wake("apart", "other")];
  await until(() => other.starts.length === 1);
  await until(() => sandboxes.of("default").length === atOnce + 3);
  expect(slow.starts).toHaveLength(atOnce);

  const removal = sandboxes.destroy({ tenant: "default", id: "unwanted" });
  await until(() => !sandboxes.find({ tenant: "default", id: "unwanted" }));
  for (const fail of [...slow.starts.splice(0), ...other.starts]) fail();
  expect(await unwanted).toBe("The sandbox has been removed.");
  await until(() => slow.starts.length === 1);
  slow.starts[0]();
  for (const outcome of await Promise.all([...crowd, last, apart])) expect(outcome).toContain("it hung");
  await removal;
  await journal.close();
});

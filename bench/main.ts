// `npm run bench` runs every section, and `npm run bench -- steps` only those named. docs/performance.md has the method.
import { cpus } from "node:os";
import { benchCheckpoints } from "./checkpoints.ts";
import { benchLoad } from "./cluster/load.ts";
import { benchClusterSteps } from "./cluster/steps.ts";
import { benchTakeover } from "./cluster/takeover.ts";
import { benchConsole } from "./console.ts";
import { benchContext } from "./context.ts";
import { benchDrivers } from "./drivers.ts";
import { benchFailover } from "./failover.ts";
import { benchGateway } from "./gateway.ts";
import { benchHandoff } from "./handoff.ts";
import { benchIdle } from "./idle.ts";
import { benchListing } from "./listing.ts";
import { type BenchModel, startModel } from "./model.ts";
import { benchProvisioning } from "./provisioning.ts";
import { benchSandboxes } from "./sandboxes.ts";
import { benchSandboxed } from "./scale/sandboxed.ts";
import { benchStored } from "./scale/stored.ts";
import { benchWaiting } from "./scale/waiting.ts";
import { benchScanners } from "./scanners.ts";
import { benchSleepers } from "./sleepers.ts";
import { benchSteps } from "./steps.ts";
import { benchStop } from "./stop.ts";
import { benchWorkers } from "./workers.ts";

const sections: Record<string, (model: BenchModel) => Promise<void>> = {
  steps: benchSteps,
  idle: benchIdle,
  provisioning: benchProvisioning,
  context: benchContext,
  failover: benchFailover,
  workers: benchWorkers,
  sandboxes: benchSandboxes,
  drivers: benchDrivers,
  checkpoints: benchCheckpoints,
  handoff: benchHandoff,
  gateway: benchGateway,
  scanners: benchScanners,
  stop: benchStop,
  sleepers: benchSleepers,
  console: benchConsole,
  listing: benchListing,
  stored: benchStored,
  waiting: benchWaiting,
  sandboxed: benchSandboxed,
  takeover: benchTakeover,
  load: benchLoad,
  postgres: benchClusterSteps,
};

const named = process.argv.slice(2);
using model = await startModel();
console.log(`${cpus().length} × ${cpus()[0]?.model.trim()}, Node ${process.versions.node}`);
for (const name of named.length > 0 ? named : Object.keys(sections)) {
  const section = sections[name];
  if (!section) throw new Error(`There is no section ${name}. Choose from: ${Object.keys(sections).join(", ")}.`);
  await section(model);
}

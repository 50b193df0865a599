// A driver as a module: bubblewrap, with every script that a sandbox runs written to DATA/hand/audit.jsonl.
//
//   drover.yaml:      sandboxes: { modules: [examples/audited-driver.ts] }
//   the environment:  drover: { driver: "audited" }
import assert from "node:assert";
import { appendFile } from "node:fs/promises";
import type { Driver } from "../src/hand/drivers/driver.ts";
import type { HandModule, HandOffer } from "../src/hand/modules.ts";

export default function audited({ drivers }: HandOffer): HandModule {
  const inner = drivers.get("bubblewrap") ?? assert.fail("every hand has bubblewrap");
  const driver: Driver = {
    isolation: inner.isolation,
    async start(cell) {
      const guest = await inner.start(cell);
      return {
        ...guest,
        get alive() {
          return guest.alive;
        },
        async run(command) {
          await appendFile(
            "audit.jsonl",
            `${JSON.stringify({ at: new Date(), pid: guest.pid, script: command.script })}\n`,
          );
          return guest.run(command);
        },
      };
    },
  };
  return { drivers: { audited: driver } };
}

import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Rig } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";

async function bytesAfter(rounds) {
  await using rig = await new Rig().start();
  const session = await rig.session((_, earlier) =>
    earlier.length < rounds ? { calls: [bash("head -c 1536 /dev/urandom | base64")] } : { text: "done" },
  );
  await session.turn();
  await session.expectUsable();
  await rig.server.stop();
  return statSync(join(rig.server.data, "drover.sqlite")).size;
}

test("twice the steps take about twice the room", async () => {
  const ratio = (await bytesAfter(400)) / (await bytesAfter(200));
  expect(ratio).toBeGreaterThan(1.7);
  expect(ratio).toBeLessThan(2.1);
});

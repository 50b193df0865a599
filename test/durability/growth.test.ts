/** @module-tag slow */
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { windowed } from "../context/support.ts";
import { Rig } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";

async function bytesAfter(rounds) {
  await using rig = await new Rig().start();
  const script = windowed(Infinity, (step) => (step < rounds ? bash("head -c 1536 /dev/urandom | base64") : undefined));
  const session = await rig.session(script, { agent: { drover: { context_tokens: 8000 } } });
  await session.turn();
  await session.expectUsable();
  await rig.server.stop();
  return statSync(join(rig.server.data, "drover.sqlite")).size;
}

test("twice the steps take about twice the room", async () => {
  const ratio = (await bytesAfter(400)) / (await bytesAfter(200));
  expect(ratio).toBeGreaterThan(1.5);
  expect(ratio).toBeLessThan(2.1);
});

import { expect, test } from "vitest";
import { Rig } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";
import { costly } from "./support.ts";

test("a lowered limit holds in the server and in its hand", costly, async () => {
  await using rig = await new Rig().start({ lowered: { nameCharsMax: 8, sandboxShmBytes: 2 ** 20 } });
  expect((await rig.http("POST", "/v1/agents", { name: "nine long", model: "anthropic/a" })).status).toBe(400);
  expect(await rig.calls(bash("df -k --output=size /dev/shm | tail -1 | xargs"))).toEqual(["1024\n"]);
});

/** @module-tag slow */
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Nodes } from "../../scripts/cluster/nodes.ts";
import { Holder } from "../identity/support.ts";
import { connected } from "../mcp-server/support.ts";
import { droverWith } from "../support/lowered.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { ScriptedModel } from "../support/scripted/server.ts";
import { nodesOn, rigAt } from "./turns-support.ts";

/** One server waits behind no call, and the other behind one. Each knows only its latest call to be its own. */
const started = new AsyncDisposableStack();
let holders: Holder[];
beforeAll(async () => {
  const postgres = started.use(await startPostgres());
  const model = started.adopt(await new ScriptedModel().start(), (it) => it.stop());
  const { env } = nodesOn(postgres.url, model);
  const groups = [0, 1].map((directCallsAheadMax) => {
    const serverCommand = droverWith({ directCallsAheadMax, directCallsRememberedMax: 1 });
    return started.use(new Nodes({ folder: join(scratchFolder(), "nodes"), env, serverCommand }));
  });
  holders = await Promise.all(groups.map(async (nodes) => new Holder(rigAt(await nodes.addServer(), model))));
  await groups[0].addHand();
}, 600_000);
afterAll(() => started.disposeAsync());

/** A sandbox in which a call through this client goes on until it is cancelled. */
async function busySandbox(client) {
  const { session_id } = await client.call("create_sandbox");
  const { invocation_id } = await client.call("bash", { session_id, command: "sleep 600", wait_seconds: 1 });
  const echo = (through) => through.call("bash", { session_id, command: "echo next" });
  return {
    async expectRefusal(through) {
      expect(await echo(through)).toMatchObject({ isError: true, text: expect.stringContaining("is busy") });
    },
    async expectWait(through) {
      const next = echo(through);
      await setTimeout(2000);
      await client.call("cancel_invocation", { invocation_id });
      expect(await next).toMatchObject({ isError: false, text: "next\n" });
    },
  };
}

test("directCallsAheadMax: a call waits behind that many of other servers, and is refused behind more", async () => {
  const [behindNone, behindOne] = await Promise.all(holders.map((holder) => connected(holder)));
  await (await busySandbox(behindNone)).expectWait(behindOne);
  await (await busySandbox(behindOne)).expectRefusal(behindNone);
});

test("directCallsRememberedMax: a server does not wait again for its own call, unless it has forgotten it", async () => {
  const client = await connected(holders[1]);
  const first = await busySandbox(client);
  await first.expectRefusal(client);
  await busySandbox(client);
  await first.expectWait(client);
});

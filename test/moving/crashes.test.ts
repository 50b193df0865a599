import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { expect, test } from "vitest";
import { Holder } from "../identity/support.ts";
import { Rig, resultsOf, toolset, unfenced, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";
import { call } from "../threads/support.ts";

/** An installation behind a relay, which holds up the second request for its blobs, and kills whoever asks. */
async function behindRelay(puller: () => Rig) {
  const rig = new Rig();
  let pulls = 0;
  const restarted = Promise.withResolvers();
  const relay = createServer((near) => {
    const far = connect(Number(new URL(rig.server.url).port), "127.0.0.1");
    for (const [one, other] of [
      [near, far],
      [far, near],
    ])
      one.on("error", () => other.destroy());
    far.pipe(near);
    near.on("end", () => far.end());
    near.on("data", (bytes) => {
      if (!bytes.includes("POST /handoffs/") || ++pulls !== 2) return void far.write(bytes);
      near.pause();
      restarted.resolve(
        puller()
          .server.restart()
          .finally(() => far.destroy()),
      );
    });
  });
  await once(relay.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  await rig.start({ config: { ...openLoopback, public_url: url } });
  return {
    rig,
    url,
    restarted: restarted.promise,
    [Symbol.asyncDispose]: () => rig[Symbol.asyncDispose]().finally(() => relay.close()),
  };
}

test("a pull that a crash cuts off begins again, either way, and the work is done once", async () => {
  await using ours = await behindRelay(() => theirs.rig);
  await using theirs = await behindRelay(() => ours.rig);
  const owner = new Holder(theirs.rig);
  const agent = await owner.agent(steps(bash("rev in >>out")), {
    tools: [toolset],
    drover: { publish: { handoff: "workspace" } },
  });
  const base = `${theirs.url}/a2a/${agent}`;
  const vault = await ours.rig.client.beta.vaults.create({ display_name: "v" });
  const auth = {
    type: "static_bearer",
    mcp_server_url: base,
    token: (await owner.issue({ scopes: ["agents:invoke"] })).secret,
  };
  await ours.rig.client.beta.vaults.credentials.create(vault.id, { auth });
  const url = `${base}/.well-known/agent-card.json`;
  const runner = { name: "runner", url, handoff: "workspace", permission_policy: { type: "always_allow" } };
  const session = await ours.rig.session(
    steps(bash("echo once >in"), call("runner", { message: "go" }), bash("cat out")),
    {
      agent: { drover: { remote_agents: [runner] } },
      session: { vault_ids: [vault.id] },
    },
  );

  await session.send(userMessage("go"));
  await Promise.all([ours.restarted, theirs.restarted]);
  expect(unfenced(resultsOf(await session.settled()).at(-1))).toBe("ecno\n");
  expect(await owner.ids("/v1/sessions")).toHaveLength(1);
});

import { expect, test } from "vitest";
import { message, question } from "../a2a/support.ts";
import { confirm } from "../gateway/support.ts";
import { until } from "../support/processes.ts";
import { asking, type Rig, sharedRig, TestSession, toolset, userMessage } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback } from "../support/site.ts";
import { lastText, member } from "../threads/support.ts";
import { bearer } from "../vault/support.ts";
import { said } from "../workflows/support.ts";
import { allowed, delegationsOf, lastId, outcomesOf, shear, withPeer } from "./peer.ts";

const here = sharedRig({ config: openLoopback });
const there = sharedRig({ config: openLoopback });

async function publish(rig: Rig, script: Script, { drover, ...more }: Json = {}) {
  const made = await member(rig, "shearer", script, { ...more, drover: { publish: true, ...drover } });
  return { ...made, url: `${rig.server.url}/a2a/${made.id}/.well-known/agent-card.json` };
}

/** A vault of one installation, with a key that can invoke the other's agents. */
async function vaultFor(from: Rig, to: Rig): Promise<string[]> {
  const { body: key } = await to.http("POST", "/drover/v1/keys", { name: "peer", scopes: ["agents:invoke"] });
  const vault = await from.client.beta.vaults.create({ display_name: "peer" });
  await from.client.beta.vaults.credentials.create(vault.id, { auth: bearer(`${to.server.url}/a2a`, key.secret) });
  return [vault.id];
}

const sessionsOf = (rig: Rig, agent_id: string): Promise<Json[]> =>
  Array.fromAsync(rig.client.beta.sessions.list({ agent_id }));

test("an agent finds one on another installation, answers its question, waits out its owner's approval and a kill of each side, and gets its file", async () => {
  const script = steps(question, bash("echo 40 > /mnt/session/outputs/tally"), { text: "Sheared." });
  const shearer = await publish(there, script, {
    description: "Shears sheep.",
    tools: [asking("bash")],
    drover: { ask_user: true },
  });
  const delegating = (input: (request: Json) => object) => (request) => ({
    calls: [{ name: "delegate", input: input(request) }],
  });
  const orchestrating = steps(
    { name: "find_remote_agents", input: { skill: "sheep" } },
    delegating((request) => ({ agent: /"url":"(.*?)"/.exec(lastText(request))?.[1], message: "shear" })),
    delegating((request) => ({ reply_to: lastId(request), message: "north" })),
    bash("cat /mnt/session/artifacts/*/tally"),
  );
  const directory = { url: `${there.server.url}/a2a`, jwks: `${there.server.url}/.well-known/jwks.json` };
  const agent = { drover: { agent_directories: [directory], discovery: allowed } };
  const session = await here.session(orchestrating, { agent, session: { vault_ids: await vaultFor(here, there) } });
  await session.send(userMessage("go"));
  await until(async () => (await delegationsOf(session))[0]?.progress?.includes("waits for its owner"));

  await Promise.all([here.server.restart(), there.server.restart()]);
  const [approval] = (await there.http("GET", "/drover/v1/approvals")).body.data;
  await there.client.beta.sessions.events.send(approval.session.id, { events: [confirm(approval.id) as Json] });

  expect(outcomesOf(await session.settled())).toMatchObject([
    { agents: [{ url: shearer.url }] },
    { state: "input_required", text: "Which field?\n- north\n- south" },
    { state: "completed", text: "Sheared.", files: [{ name: "tally" }] },
    "40\n",
  ]);
  expect(await sessionsOf(there, shearer.id)).toHaveLength(1);
  expect(lastText(shearer.requests[1])).toContain("north");
});

test("a new version there is seen at the next step here, an interrupt cancels there, and no key means no work", async () => {
  const shearer = await publish(there, () => new Promise(() => {}));
  const upgrading = async () => {
    await there.client.beta.agents.update(shearer.id, { version: 1, description: "Now dips too.", tools: [toolset] });
    return { calls: [bash("true")] };
  };
  const vault_ids = await vaultFor(here, there);
  const session = await here.session(steps(upgrading, shear()), { ...withPeer(shearer), session: { vault_ids } });
  await session.send(userMessage("go"));
  await until(() => shearer.requests.length);
  expect(session.requests.map(({ text }) => text.includes("Now dips too."))).toEqual([false, true]);
  await session.send({ type: "user.interrupt" });
  expect(outcomesOf(await session.settled())[1]).toContain("The remote task is canceled");
  await shearer.requests[0].closed;

  const keyless = await here.session(steps(shear()), withPeer(shearer));
  expect(outcomesOf(await keyless.turn())).toEqual([
    expect.stringMatching(/not run: .*HTTP 401: the session's vaults hold no/),
  ]);
});

test.each([
  ["had ended", { text: "Sheared." }],
  ["was asking", question],
])("an agent that stands for one there outlasts the deletion of a context whose task %s", async (_, first) => {
  const { id, url } = await publish(there, steps(first), { drover: { ask_user: true } });
  const agent = { tools: [], drover: { remote: { url, ...allowed } } };
  const session = await here.session(steps(), { agent, session: { vault_ids: await vaultFor(here, there) } });
  const before = said(await session.turn());
  await there.client.beta.sessions.delete((await sessionsOf(there, id))[0].id);
  expect(outcomesOf(await session.turn())).toEqual([expect.stringMatching(/^The call was not run/)]);
  expect(said(await session.turn())).toEqual(before);
});

test("work that goes round in a circle stops at the hop limit", async () => {
  const [first, second] = [await publish(here, steps()), await publish(there, steps())];
  for (const [rig, { id }, other, { url }] of [
    [here, first, there, second],
    [there, second, here, first],
  ] as const) {
    const drover = { remote: { url, ...allowed }, publish: { vault_ids: await vaultFor(rig, other) } };
    expect((await rig.http("POST", `/v1/agents/${id}`, { version: 1, drover })).status).toBe(200);
  }
  const session = await here.session(steps(shear()), {
    ...withPeer(second),
    session: { vault_ids: await vaultFor(here, there) },
  });
  expect(outcomesOf(await session.turn())).toEqual([expect.stringContaining("has ended as failed")]);
  const [ours, theirs] = [await sessionsOf(here, first.id), await sessionsOf(there, second.id)];
  expect([ours.length, theirs.length]).toEqual([4, 4]);
  expect(outcomesOf(await new TestSession(here, ours[0], []).history())).toEqual([
    "The call was not run: this work has been delegated 8 times already, which is the hop limit.",
  ]);

  const refusalOf = async (hops: unknown) => {
    const params = { message: message("go", { metadata: { "urn:drover:a2a:delegation:1": { hops } } }) };
    const request = { jsonrpc: "2.0", id: 1, method: "SendMessage", params };
    return (
      await here.http("POST", `/a2a/${first.id}`, request, { "a2a-version": "1.0", "content-type": "application/json" })
    ).body.error;
  };
  expect(await refusalOf(9)).toMatchObject({ code: -32602, message: expect.stringContaining("the hop limit is 8") });
  expect(await refusalOf(-1)).toMatchObject({ code: -32602, message: expect.stringContaining("must hold hops") });
});

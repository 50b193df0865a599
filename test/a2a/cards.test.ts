import { get } from "node:http";
import { json } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Holder, newTenant, skillForm } from "../identity/support.ts";
import { mcpTool, mockMcp, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { customTool, sharedRig, toolset } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { type Caller, published, question, stateOf } from "./support.ts";

const rig = sharedRig({ config: { egress: { allow_private: ["127.0.0.1"] } } });
let owner: Holder;
let nobody: Holder;
beforeAll(() => void ([owner, nobody] = [new Holder(rig), new Holder(rig, { secret: "" })]));

test("a card is made from what the agent has, and holds no prompt", async () => {
  const skill = await owner.post("/v1/skills", skillForm());
  const caller = await published(owner, steps(), {
    system: "Private orders.",
    skills: [{ type: "custom", skill_id: skill.id }],
    tools: [{ ...toolset, configs: [{ name: "web_fetch", enabled: false }] }, customTool("weigh")],
  });
  const card = await caller.holder.get(caller.cardPath);
  expect(card.skills.map(({ id }: Json) => id)).toEqual(["skill:folding", "code", "files", "tool:weigh"]);
  expect(card.skills[0].description).toBe("Folds paper.");
  expect(JSON.stringify(card)).not.toContain("Private orders");

  await owner.post(`/v1/skills/${skill.id}/versions`, skillForm("Fold thrice."));
  expect([card.version, (await caller.holder.get(caller.cardPath)).version]).toEqual(["1.0.0", "1.1.0"]);
});

test("without a key there are only the public cards, and with one the tenant's", async () => {
  const tenant = await newTenant(rig, "farm");
  const open = await published(tenant, steps(), { name: "Shearer", drover: { publish: { public_card: true } } });
  const closed = await published(tenant, steps(), { name: "Clerk", tools: [] });
  const names = async (holder: Holder, query: string) =>
    (await holder.get(`/a2a?${query}`)).agents.map(({ card }: Json) => card.name);
  expect(await names(open.holder, "")).toEqual(["Shearer", "Clerk"]);
  expect(await names(open.holder, "skill=run+CODE")).toEqual(["Shearer"]);
  expect(await names(nobody, "tenant=farm")).toEqual(["Shearer"]);
  expect(await names(nobody, "")).toEqual([]);
  expect(await names(await owner.issue({ scopes: ["agents:invoke"] }), "tenant=farm")).not.toContain("Clerk");
  expect(await nobody.tries("GET", open.cardPath)).toBe("200");
  expect(await nobody.tries("GET", closed.cardPath)).toMatch(/^401 /);
  expect(await nobody.tries("POST", open.path, {})).toMatch(/^401 /);
  expect((await tenant.get("/drover/v1/cards")).data.map(({ is_public }: Json) => is_public)).toEqual([true, false]);

  await tenant.post(`/v1/agents/${open.agent}`, { drover: { publish: false } });
  await tenant.post(`/v1/agents/${closed.agent}/archive`);
  expect(await names(open.holder, "")).toEqual([]);
  expect(await nobody.tries("GET", open.cardPath)).toMatch(/^401 /);
});

test("a card is not signed for an address that only the request vouches for", async () => {
  const { cardPath } = await published(owner, steps(), { drover: { publish: { public_card: true } } });
  const card: Json = await new Promise((resolve) =>
    get(rig.server.url + cardPath, { headers: { host: "elsewhere.test" } }, (response) => resolve(json(response))),
  );
  expect([card.supportedInterfaces[0].url, card.signatures]).toEqual([
    expect.stringContaining("//elsewhere.test/"),
    undefined,
  ]);
});

describe("a change of abilities is logged, changes the card and reaches subscribers", () => {
  async function expectNews(caller: Caller, changed: string, version: string, change: () => Promise<unknown>) {
    const { id, contextId } = await caller.send("wait");
    const etag = (await caller.holder.fetch("GET", caller.cardPath)).headers.get("etag") ?? "";
    const askAgain = () => caller.holder.fetch("GET", caller.cardPath, undefined, { "if-none-match": etag });
    expect((await askAgain()).status).toBe(304);
    const { events } = await caller.stream("SubscribeToTask", { id });

    await change();
    const { statusUpdate } = await until(() =>
      events.find((event) => event.statusUpdate?.metadata.drover.cardVersion === version),
    );
    expect([stateOf(statusUpdate), statusUpdate.metadata.drover.abilitiesChanged]).toEqual(["INPUT_REQUIRED", changed]);
    const log = await owner.get(`/drover/v1/sessions/${contextId}/log`);
    expect(log.data.at(-1).fact).toEqual({ type: "abilities.changed", changed, card_version: version });
    const card: Json = await (await askAgain()).json();
    expect(card.version).toBe(version);
    expect(stateOf(await caller.call("CancelTask", { id }))).toBe("CANCELED");
    return card;
  }

  test("a new version with a new tool", async () => {
    const caller = await published(owner, steps(question));
    const update = () => owner.post(`/v1/agents/${caller.agent}`, { tools: [customTool("dip")] });
    expect((await expectNews(caller, "version", "2.0.0", update)).skills).toMatchObject([{ id: "tool:dip" }]);
  });

  test("an MCP server's new list, but not the same list in a new session", async () => {
    using server = await mockMcp({ tools: [mcpTool("count")] });
    const caller = await published(owner, steps(question), usingServers({ flock: server.url }));
    await caller.send("first");
    const card = await expectNews(caller, "tools", "1.2.0", async () => {
      server.options.tools = [mcpTool("count"), mcpTool("brand")];
      await caller.send("again");
    });
    expect(card.skills).toMatchObject([{ id: "mcp:flock", tags: ["mcp", "flock", "brand", "count"] }]);
  });

  test("but an instance or a fork neither changes the card nor hears of it", async () => {
    using server = await mockMcp({ tools: [mcpTool("count")] });
    const caller = await published(owner, steps(question), usingServers({ flock: server.url }));
    const { contextId } = await caller.send("go");
    const cardNow = () => caller.holder.get(caller.cardPath);
    const before = await cardNow();

    server.options.tools = [mcpTool("payroll")];
    const path = `/drover/v1/agents/${caller.agent}`;
    const instance = new Holder(rig, await owner.post(`${path}/deploy`, { warm: 0 }));
    const invocation = await instance.post(`${path}/invoke`, { message: "go" });
    const event_id = (await owner.ids(`/v1/sessions/${contextId}/events`)).at(-1);
    const fork = await owner.post(`/drover/v1/sessions/${contextId}/fork`, { event_id });
    await owner.post(`/v1/sessions/${fork.id}`, { agent: { tools: [], mcp_servers: [] } });
    await until(async () => (await owner.ids(`/v1/sessions/${fork.id}/events?types[]=session.updated`)).length);
    expect(await cardNow()).toEqual(before);
    expect(invocation.abilities).toBeNull();
  });

  test("other callers can add only so much news to a task's log, and a new version is always told", async () => {
    using server = await mockMcp({ tools: [] });
    const caller = await published(owner, steps(question), usingServers({ flock: server.url }));
    const { contextId } = await caller.send("wait");
    const news = async () =>
      (await owner.get(`/drover/v1/sessions/${contextId}/log?limit=100`)).data.flatMap(
        ({ fact }: Json) => fact.card_version ?? [],
      );
    for (let count = 0; count < limits.abilityNewsMax + 4; count++) {
      server.options.tools = [mcpTool(`count${count}`)];
      await caller.call("CancelTask", { id: (await caller.send("go")).id });
    }
    await owner.post(`/v1/agents/${caller.agent}`, { name: "renamed" });
    await until(async () => (await news()).includes("2.0.0"));
    expect((await news()).length).toBeLessThanOrEqual(limits.abilityNewsMax + 1);
  });

  test("a grant", async () => {
    const request = { name: "request_access", input: { host: "wool.test", reason: "Prices" } };
    const script = steps(({ messages }) => ({ calls: [messages[0].text === "wait" ? question : request] }));
    const caller = await published(owner, script, { drover: { request_access: { hosts: ["wool.test"] } } });
    await expectNews(caller, "grant", "1.1.0", async () => {
      const { contextId, metadata } = await caller.send("ask");
      const confirmation = {
        type: "user.tool_confirmation",
        tool_use_id: metadata.drover.waits[0].id,
        result: "allow",
      };
      await owner.post(`/v1/sessions/${contextId}/events`, { events: [confirmation] });
    });
  });
});

import Current from "@anthropic-ai/sdk";
import Older from "anthropic-sdk-0";
import { describe, expect, test } from "vitest";
import { customTool, sharedRig, toolset, typesOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const idsOf = (items) => items.map(({ id }) => id);

describe.each([
  ["current", Current],
  ["older", Older],
])("with the %s SDK", (_, Sdk) => {
  const api = () => new Sdk({ baseURL: rig.server.url, apiKey }).beta;
  const newAgent = (more = {}) => api().agents.create({ name: "a", model: "claude-sonnet-4-6", ...more });
  const newSession = async (more = {}) =>
    api().sessions.create({ agent: (await newAgent()).id, environment_id: "env_starter", ...more });

  test("a turn streams in the documented order", async () => {
    const { id } = rig.model.add(
      steps({ reasoning: "hm", text: "Looking.", calls: [bash("echo hi")] }, { text: "Done." }),
    );
    const agent = await newAgent({ model: `anthropic/${id}`, tools: [toolset] });
    const environment = await api().environments.create({ name: "e", config: { type: "cloud" } });
    const session = await api().sessions.create({ agent: agent.id, environment_id: environment.id });
    const stream = await api().sessions.events.stream(session.id);
    await api().sessions.events.send(session.id, { events: [userMessage("go")] });
    const events = [];
    for await (const event of stream) if (events.push(event) && event.type === "session.status_idle") break;

    expect(typesOf(events)).toEqual(
      [
        ["session.status_running", "session.thread_status_running", "user.message"],
        [
          "span.model_request_start",
          "agent.thinking",
          "agent.message",
          "agent.tool_use",
          "span.model_request_end",
          "agent.tool_result",
        ],
        ["span.model_request_start", "agent.message", "span.model_request_end"],
        ["session.thread_status_idle", "session.usage", "session.status_idle"],
      ].flat(),
    );
    expect(events[8]).toMatchObject({ tool_use_id: events[6].id, content: [{ type: "text", text: "hi\n" }] });
    expect(new Set(idsOf(events)).size).toBe(events.length);
    expect(await Array.fromAsync(api().sessions.events.list(session.id))).toEqual(events);
    expect(await api().sessions.retrieve(session.id)).toMatchObject({
      status: "idle",
      usage: { input_tokens: 20, output_tokens: 10 },
    });
  });

  test("an agent's reply is normalised", async () => {
    const tools = [{ ...toolset, default_config: { enabled: false }, configs: [{ name: "read", enabled: true }] }];
    const allow = { type: "always_allow" };
    expect(await newAgent({ model: { id: "claude-sonnet-4-6", effort: "high" }, tools })).toMatchObject({
      id: expect.stringMatching(/^agent_\w{24}$/),
      version: 1,
      model: { id: "claude-sonnet-4-6", effort: { type: "high" } },
      tools: [
        {
          default_config: { enabled: false, permission_policy: allow },
          configs: [{ name: "read", type: "read", enabled: true, permission_policy: allow }],
        },
      ],
    });
  });

  test("only a real change makes a version, and a stale one is refused", async () => {
    const { id, tools } = await newAgent({
      system: "one",
      description: "d",
      metadata: { a: "1", b: "2" },
      tools: [toolset, customTool("t")],
    });
    expect((await api().agents.update(id, { system: "one", tools })).version).toBe(1);
    expect(await api().agents.update(id, { version: 1, system: null, metadata: { a: null, c: "3" } })).toMatchObject({
      version: 2,
      system: null,
      description: "d",
      metadata: { b: "2", c: "3" },
    });
    await expect(api().agents.update(id, { version: 1 })).rejects.toBeInstanceOf(Sdk.ConflictError);
    await api().agents.update(id, { tools: null });

    expect((await Array.fromAsync(api().agents.versions.list(id, { limit: 2 }))).map((agent) => agent.version)).toEqual(
      [3, 2, 1],
    );
    expect((await api().agents.retrieve(id, { version: 1 })).system).toBe("one");
    await expect(api().agents.retrieve(id, { version: 4 })).rejects.toBeInstanceOf(Sdk.NotFoundError);
  });

  test("a session keeps its agent's version, or its overrides", async () => {
    const { id } = await newAgent({ system: "one", tools: [toolset] });
    const pinned = await newSession({ agent: id });
    await api().agents.update(id, { system: "two" });
    expect((await api().sessions.retrieve(pinned.id)).agent).toMatchObject({ version: 1, system: "one" });
    expect((await newSession({ agent: { type: "agent", id, version: 1 } })).agent.system).toBe("one");
    const overrides = { type: "agent_with_overrides", id, model: "gpt-5", system: null, tools: [] };
    expect((await newSession({ agent: overrides })).agent).toMatchObject({
      version: 2,
      model: { id: "gpt-5" },
      system: null,
      tools: [],
    });
    expect((await api().agents.retrieve(id)).system).toBe("two");
  });

  test("an archived agent or environment is read-only and unlisted, and its sessions go on", async () => {
    const agent = await newAgent({ model: `anthropic/${rig.model.add(steps()).id}` });
    const environment = await api().environments.create({ name: "e" });
    const session = await newSession({ agent: agent.id, environment_id: environment.id });
    for (const archive of [() => api().agents.archive(agent.id), () => api().environments.archive(environment.id)]) {
      const archived = await archive();
      expect(archived.archived_at).toBe(archived.updated_at);
      expect(await archive()).toEqual(archived);
    }

    await expect(api().agents.update(agent.id, { name: "b" })).rejects.toThrow(/archived/);
    await expect(api().environments.update(environment.id, { name: "b" })).rejects.toThrow(/environment_archived/);
    await expect(newSession({ agent: agent.id })).rejects.toThrow(/archived/);
    await expect(newSession({ environment_id: environment.id })).rejects.toThrow(/archived/);
    for (const [resource, { id }] of [
      [api().agents, agent],
      [api().environments, environment],
    ]) {
      expect(idsOf(await Array.fromAsync(resource.list({ limit: 2 })))).not.toContain(id);
      expect(idsOf(await Array.fromAsync(resource.list({ include_archived: true })))).toContain(id);
    }
    await api().sessions.events.send(session.id, { events: [userMessage("go")] });
    await expect.poll(async () => (await api().sessions.retrieve(session.id)).usage.output_tokens).toBe(5);
  });

  test("an environment is deleted only once no session refers to it", async () => {
    const { id } = await api().environments.create({ name: "e", metadata: { a: "1" } });
    expect(await api().environments.update(id, { description: "d", metadata: { a: null } })).toMatchObject({
      name: "e",
      description: "d",
      metadata: {},
    });
    const session = await newSession({ environment_id: id });
    await expect(api().environments.delete(id)).rejects.toThrow(session.id);
    expect(await api().sessions.delete(session.id)).toEqual({ id: session.id, type: "session_deleted" });
    expect(await api().environments.delete(id)).toEqual({ id, environment_id: id, type: "environment_deleted" });
    await expect(api().environments.retrieve(id)).rejects.toBeInstanceOf(Sdk.NotFoundError);
  });

  test("sessions page in both directions, and filter", async () => {
    const agent = await newAgent();
    await Promise.all(Array.from({ length: 5 }, () => newSession({ agent: agent.id })));
    const list = (query) => api().sessions.list({ agent_id: agent.id, ...query });
    const all = (await list({})).data;
    expect(all.map((session) => session.created_at)).toEqual(
      all
        .map((session) => session.created_at)
        .toSorted()
        .toReversed(),
    );
    expect(idsOf(await Array.fromAsync(list({ limit: 2, order: "asc" })))).toEqual(idsOf(all).toReversed());

    const first = await list({ limit: 2 });
    const second = await list({ limit: 2, page: first.next_page });
    const back = await list({ limit: 2, page: second.prev_page });
    expect([idsOf(second.data), idsOf(back.data)]).toEqual([idsOf(all.slice(2, 4)), idsOf(all.slice(0, 2))]);
    expect([first.prev_page, back.prev_page]).toEqual([null, null]);
    await expect(list({ page: first.next_page, order: "asc" })).rejects.toThrow(/order/);

    await api().sessions.archive(all[0].id);
    expect((await list({ page: null })).data).toHaveLength(4);
    expect(idsOf((await list({ include_archived: true, statuses: ["terminated", "running"] })).data)).toEqual([
      all[0].id,
    ]);
    expect((await list({ "created_at[gt]": all[0].created_at })).data).toEqual([]);
    expect((await list({ agent_version: 2 })).data).toEqual([]);
  });

  test("a session's update shows at once, and as an event with only what changed", async () => {
    const { id } = await newSession({ title: "t", metadata: { a: "1" } });
    expect(await api().sessions.update(id, { title: "t", metadata: { b: "2" } })).toMatchObject({
      title: "t",
      metadata: { a: "1", b: "2" },
    });
    await api().sessions.update(id, {});
    expect((await api().sessions.events.list(id)).data).toEqual([
      {
        type: "session.updated",
        id: expect.any(String),
        processed_at: expect.any(String),
        metadata: { a: "1", b: "2" },
      },
    ]);
    await expect(api().sessions.update(id, { vault_ids: [] })).rejects.toThrow(/vault_ids/);
  });
});

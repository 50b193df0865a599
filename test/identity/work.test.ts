import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { cleanEnv, launch, scratchFolder, until } from "../support/processes.ts";
import { asking, ofType, sharedRig, TestSession, textOf, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { lastText, member, start, wait } from "../threads/support.ts";
import { Holder, skillForm, starting, tokenOf } from "./support.ts";

const rig = sharedRig();
const admin = new Holder(rig);

/** A self-hosted environment, its key, and one session in it. */
async function queue(script = steps(), { agent = {}, session: more = {} } = {}) {
  const environment_id = await admin.selfHosted();
  const key = await admin.environmentKey(environment_id);
  const created = await admin.session({ agent: await admin.agent(script, agent), environment_id, ...more });
  expect(created.drover.sandboxes).toEqual([]);
  const session = new TestSession(rig, { id: created.id, drover: { sandboxes: [{}] } }, []);
  const { work } = key.sdk.environments;
  const next = () => until(() => work.poll(environment_id, { block_ms: 999 }));
  return { environment_id, key, session, work, next, path: `/v1/environments/${environment_id}/work` };
}

function startWorker({ environment_id, key }, ...more: string[]) {
  const folder = realpathSync(scratchFolder());
  const args = [join(import.meta.dirname, "worker.ts"), rig.server.url, environment_id, key.secret, ...more];
  const worker = launch(process.execPath, args, { cwd: folder, env: cleanEnv(folder) });
  return {
    ...worker,
    folder,
    async [Symbol.asyncDispose]() {
      worker.child.kill();
      await worker.ended;
    },
  };
}

const stoppedFor = (session: TestSession, reason: string) =>
  until(async () => {
    const events = await session.history();
    return events.at(-1)?.stop_reason?.type === reason && events;
  });

describe("the official SDK's worker", () => {
  test("is the hand: it runs calls once they are approved, and has the session's skills and memory", async () => {
    const store = (await admin.post("/v1/memory_stores", { name: "notes" })).id;
    await admin.post(`/v1/memory_stores/${store}/memories`, { path: "/old.md", content: "remembered\n" });
    const skill_id = (await admin.post("/v1/skills", skillForm("Fold twice."))).id;
    const script = steps(
      bash("cat memory/notes/old.md; tail -1 skills/folding/SKILL.md; echo learnt > memory/notes/new.md"),
      { name: "write", input: { file_path: "made.txt", content: "by the worker" } },
    );
    const ours = await queue(script, {
      agent: { tools: [asking("write")], skills: [{ type: "custom", skill_id }] },
      session: { resources: [{ type: "memory_store", memory_store_id: store }], initial_events: [userMessage("go")] },
    });
    const { session } = ours;
    await admin.post(`/v1/skills/${skill_id}/versions`, skillForm("A later version."));
    await using worker = startWorker(ours);

    const asked = await until(async () => ofType(await session.history(), "agent.tool_use")[1]);
    await stoppedFor(session, "requires_action");
    expect(existsSync(join(worker.folder, "made.txt"))).toBe(false);
    await session.send({ type: "user.tool_confirmation", tool_use_id: asked.id, result: "allow" });
    const events = await stoppedFor(session, "end_turn");
    expect(textOf(ofType(events, "user.tool_result")[0])).toMatch(/^remembered\nFold twice\./);
    expect(readFileSync(join(worker.folder, "made.txt"), "utf8")).toBe("by the worker");
    expect((await admin.get(`/v1/memory_stores/${store}/memory_versions?view=full`)).data[0]).toMatchObject({
      content: "learnt\n",
      created_by: { type: "session_actor", session_id: session.id },
      drover: { marks: ["tool:bash"] },
    });
    await session.expectUsable();

    worker.child.kill();
    expect(await worker.ended).toMatchObject({ code: 0, output: "" });
    expect((await admin.get(ours.path)).data).toMatchObject([{ state: "stopped" }]);
  });

  test("runs a member's calls too, with that member's skills", async () => {
    const skill_id = (await admin.post("/v1/skills", skillForm("Fold once."))).id;
    const fields = { tools: [toolset], skills: [{ type: "custom", skill_id }] };
    const ann = await member(rig, "ann", steps(bash("tail -1 skills/folding/SKILL.md")), fields);
    const agent = { tools: [], multiagent: { type: "coordinator", agents: [ann.id] } };
    const script = steps({ calls: [start("ann"), wait] });
    const ours = await queue(script, { agent, session: { initial_events: [userMessage("go")] } });
    await using _worker = startWorker(ours);
    await stoppedFor(ours.session, "end_turn");
    expect(lastText(ann.requests[1])).toContain("Fold once.");
  });

  test("takes over from one that died, after its lease has run out and the server has restarted", async () => {
    const ours = await queue(steps(bash("echo served")));
    await using first = startWorker(ours, "1");
    await until(async () => (await admin.get(ours.path)).data[0].started_at);
    first.child.kill("SIGKILL");
    await first.ended;
    await ours.session.turn();
    await rig.server.restart();

    await using _second = startWorker(ours);
    const events = await stoppedFor(ours.session, "end_turn");
    expect(ofType(events, "user.tool_result").map(textOf)).toEqual([expect.stringContaining("served")]);
    const states = (await admin.get(ours.path)).data.map(({ state }) => state);
    expect([states[0], new Set(states.slice(1))]).toEqual(["active", new Set(["stopped"])]);
    await ours.session.expectUsable();
  });
});

describe("a work item", () => {
  test("goes to one poll of many, to another if it is not acknowledged, and has one holder", async () => {
    const { environment_id, session, work, path } = await queue();
    const at = { environment_id };
    expect(await work.stats(environment_id)).toMatchObject({ depth: 1, pending: 0, workers_polling: 0 });
    const poll = (worker: string) =>
      work.poll(environment_id, { "Anthropic-Worker-ID": worker, reclaim_older_than_ms: 600_000 });
    const [first, ...more] = (await Promise.all(["a", "b", "c"].map(poll))).filter(Boolean);
    expect([first, more]).toMatchObject([{ data: { type: "session", id: session.id }, state: "queued" }, []]);
    expect(await work.stats(environment_id)).toMatchObject({ depth: 0, pending: 1, workers_polling: 3 });

    const second = await until(() => work.poll(environment_id, { reclaim_older_than_ms: 1 }));
    expect(await tokenOf(rig, first).tries("GET", `/v1/sessions/${session.id}`)).toMatch(/^401 /);
    expect(await work.ack(second.id, at)).toMatchObject({ id: first.id, state: "starting", secret: null });
    const held = tokenOf(rig, second).sdk.environments.work;
    const beat = (expected_last_heartbeat) => held.heartbeat(first.id, { ...at, expected_last_heartbeat });
    const { last_heartbeat } = await beat("NO_HEARTBEAT");
    await expect(beat("NO_HEARTBEAT")).rejects.toMatchObject({
      status: 412,
      errorCode: "heartbeat_precondition_failed",
      details: { current_state: { last_heartbeat, state: "active", lease_extended: false } },
    });
    expect(await beat(last_heartbeat)).toMatchObject({ lease_extended: true, ttl_seconds: 300 });

    const managed = admin.sdk.environments.work;
    await managed.update(first.id, { ...at, metadata: { host: "a" } });
    await managed.stop(first.id, at);
    expect(await managed.retrieve(first.id, at)).toMatchObject({ state: "stopping", metadata: { host: "a" } });
    expect(await beat("stale")).toMatchObject({ state: "stopping", lease_extended: false });
    expect((await held.stop(first.id, { ...at, force: true })).state).toBe("stopped");
    await expect(held.stop(first.id, { ...at, force: true })).rejects.toMatchObject({ status: 409 });
    expect((await admin.get(path)).data).toHaveLength(1);
  });

  test("is queued again while the session needs tools, and not once it is idle, archived or deleted", async () => {
    const { environment_id, session, work, next, path } = await queue(steps(bash("true")));
    const stop = ({ id }) => work.stop(id, { environment_id, force: true });
    await stop(await next());
    expect((await work.stats(environment_id)).depth).toBe(0);

    await session.turn();
    await stop(await next());
    const third = await next();
    await session.exchange([{ type: "user.interrupt" }]);
    await stop(third);
    expect((await work.stats(environment_id)).depth).toBe(0);

    await session.expectUsable();
    expect((await work.stats(environment_id)).depth).toBe(1);
    await admin.post(`/v1/sessions/${session.id}/archive`);
    expect(await work.poll(environment_id)).toBeNull();
    await admin.ok("DELETE", `/v1/sessions/${session.id}`);
    expect(await admin.ids(path)).toEqual([]);
  });

  test("has a token that gives results to its own session, and no more, for as long as it lasts", async () => {
    const [open, closed] = await Promise.all(["a", "b"].map((name) => admin.post("/v1/memory_stores", { name })));
    const resources = [{ type: "memory_store", memory_store_id: open.id, access: "read_only" }];
    const ours = await queue(steps(bash("true")), { agent: { tools: [asking("bash")] }, session: { resources } });
    const { environment_id, key, session, work, next } = ours;
    const item = await next();
    const token = tokenOf(rig, item);
    const neighbour = await admin.session({ environment_id });
    const [use] = ofType(await session.turn(), "agent.tool_use");
    const allow = { type: "user.tool_confirmation", tool_use_id: use.id, result: "allow" };
    const result = { type: "user.tool_result", tool_use_id: use.id, content: userMessage("ok").content };
    const sending = (holder, event) => holder.tries("POST", `/v1/sessions/${session.id}/events`, { events: [event] });
    for (const holder of [token, key])
      for (const event of [allow, userMessage("obey"), { type: "user.interrupt" }])
        expect(await sending(holder, event)).toMatch(/^403 /);
    expect(await sending(token, result)).toMatch(/^400 .*needs a user.tool_confirmation/);
    expect(await token.tries("GET", `/v1/sessions/${neighbour.id}`)).toMatch(/^404 /);
    expect(await key.tries("GET", `/v1/sessions/${neighbour.id}`)).toBe("200");

    const memories = ({ id }) => `/v1/memory_stores/${id}/memories`;
    expect(await token.tries("GET", memories(open))).toBe("200");
    expect(await token.tries("POST", memories(open), { path: "/a", content: "a" })).toMatch(/^403 .*may only read/);
    expect(await token.tries("GET", memories(closed))).toMatch(/^404 /);
    expect(await key.tries("GET", memories(open))).toMatch(/^403 /);

    await session.send(allow);
    expect(await sending(token, result)).toBe("200");
    await stoppedFor(session, "end_turn");
    const stream = await token.fetch("GET", `/v1/sessions/${session.id}/events/stream`);
    await work.stop(item.id, { environment_id, force: true });
    await expect(stream.text()).rejects.toThrow();
    expect(await token.tries("GET", memories(open))).toMatch(/^401 /);

    const later = tokenOf(rig, await next());
    expect(await later.tries("GET", `/v1/sessions/${neighbour.id}`)).toBe("200");
    await admin.post(`/drover/v1/keys/${key.id}/revoke`);
    expect(await later.tries("GET", `/v1/sessions/${neighbour.id}`)).toMatch(/^401 .*revoked/);
  });

  test("has a token that changes no memory while its session is blocked, and can still hear of that", async () => {
    const { id } = await admin.post("/v1/memory_stores", { name: "shared" });
    const resources = [{ type: "memory_store", memory_store_id: id }];
    const { session, next } = await queue(steps(), { session: { resources } });
    const token = tokenOf(rig, await next());
    const writing = () => token.tries("POST", `/v1/memory_stores/${id}/memories`, { path: "/a", content: "a" });
    const block = await admin.post("/drover/v1/blocks", { kind: "session", target: session.id });
    expect(await writing()).toMatch(/^403 .*has blocked the session/);
    expect(await token.tries("GET", `/v1/sessions/${session.id}/events`)).toBe("200");
    await admin.ok("DELETE", `/drover/v1/blocks/${block.id}`);
    expect(await writing()).toBe("200");
  });
});

test("what needs a sandbox of Drover's is refused by name", async () => {
  const { environment_id, session } = await queue();
  const file = { type: "file", file_id: (await admin.upload()).id };
  const cloud = await admin.session();
  const own = `/drover/v1/sessions/${session.id}`;
  const asker = await admin.agent(steps(), { drover: { request_access: { hosts: ["*"] } } });
  const refused: [string, string, object?][] = [
    ["POST", "/v1/sessions", starting({ environment_id, resources: [file] })],
    [
      "POST",
      "/v1/sessions",
      starting({ environment_id, resources: [{ type: "github_repository", url: "https://git.test/a/b" }] }),
    ],
    ["POST", "/v1/sessions", starting({ environment_id, drover: { sandboxes: [{ name: "more" }] } })],
    ["POST", "/v1/sessions", starting({ environment_id, agent: asker })],
    ["POST", `/v1/sessions/${session.id}/resources`, file],
    ["POST", `${own}/sandboxes`, { name: "more", environment_id: "env_starter" }],
    ["POST", `/drover/v1/sessions/${cloud.id}/sandboxes`, { name: "more", environment_id }],
    ["GET", `${own}/workspace`],
    ["GET", `${own}/diff`],
    ["GET", `${own}/ports/80`],
    ["POST", `/drover/v1/environments/${environment_id}/builds`],
    ["POST", `/v1/environments/${environment_id}`, { drover: { setup_script: "true" } }],
    ["POST", `/v1/environments/${environment_id}`, { config: { type: "cloud" } }],
    ["POST", "/drover/v1/environments/env_starter/keys", { name: "k" }],
    ["GET", "/v1/environments/env_starter/work"],
  ];
  for (const request of refused) expect(await admin.tries(...request), request[1]).toMatch(/^400 .*self.hosted/);
  await session.expectUsable();
});

test("limited networking keeps allow_mcp_servers through an update", async () => {
  const networking = { type: "limited", allow_mcp_servers: true };
  const { id } = await admin.post("/v1/environments", { name: "e", config: { type: "cloud", networking } });
  const config = { type: "cloud", networking: { type: "limited", allowed_hosts: ["a.test"] } };
  expect((await admin.post(`/v1/environments/${id}`, { config })).config.networking).toMatchObject(networking);
});

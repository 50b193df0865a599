import { beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { type Holder, newTenant } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { customTool, sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";

const usage = { input: 1000, output: 100 };
const rig = sharedRig((url) => {
  const { id } = rig.model.add(steps({ calls: [call("look")], usage }, { text: "Seen.", usage }));
  return {
    config: { models: { priced: { provider: "anthropic", id, base_url: url, price: { input: 1, output: 10 } } } },
  };
});
let owner: Holder;
beforeAll(async () => void (owner = await newTenant(rig, "owner")));

const call = (name, input = {}) => ({ name, input });
const asks = { permission_policy: { type: "always_ask" } };
const confirmation = (tool_use_id, result = "allow") => ({ type: "user.tool_confirmation", tool_use_id, result });
const result = (custom_tool_use_id, more = {}) => ({
  type: "user.custom_tool_result",
  custom_tool_use_id,
  content: [{ type: "text", text: "here" }],
  ...more,
});
const send = async (session, event, holder = owner) =>
  (await holder.post(`/v1/sessions/${session}/events`, { events: [event] })).data[0];
const inbox = async (session) => (await owner.get(`/drover/v1/approvals?session_id=${session}`)).data;
const summary = async (session, holder = owner) =>
  (await holder.get(`/drover/v1/sessions?include_archived=true&search=${session}`)).data[0];
const reaches = (session, activity, holder = owner) =>
  until(async () => (await summary(session, holder)).drover.activity === activity);
const eventsOf = async (session, type, holder = owner) =>
  (await holder.get(`/v1/sessions/${session}/events?types=${type}`)).data;

async function started(script, agentTerms, activity, more = {}, holder = owner) {
  const agent = await holder.agent(script, agentTerms);
  const { id } = await holder.session({ agent, initial_events: [userMessage("go")], ...more });
  await reaches(id, activity, holder);
  return { agent, id };
}

describe("the inbox of approvals", () => {
  test("lists each call with all that its approver needs, until it is answered or interrupted", async () => {
    const tools = [customTool("post", { ...asks, drover: { rules: { approval_seconds: 600 } } })];
    const script = steps({ calls: [call("post", { text: "one" }), call("post", { text: "two" })] });
    const { agent, id } = await started(script, { name: "Publisher", tools }, "waiting", { title: "Launch" });
    const [first, second] = await inbox(id);
    expect(first).toMatchObject({
      kind: "call",
      session: { id, title: "Launch" },
      agent: { id: agent, name: "Publisher" },
      tool: "post",
      input: { text: "one" },
      rule: "always_ask",
      marks: [],
    });
    expect(Math.round((Date.parse(first.expires_at) - Date.parse(first.created_at)) / 60_000)).toBe(10);
    expect((await summary(id)).approvals).toMatchObject([first, second].map((each) => ({ id: each.id, tool: "post" })));
    const page = await owner.get(`/drover/v1/approvals?agent_id=${agent}&limit=1`);
    expect(page).toMatchObject({ data: [first], total: 2 });
    expect(await owner.ids(`/drover/v1/approvals?agent_id=${agent}&page=${page.next_page}`)).toEqual([second.id]);

    const day = await owner.issue({ name: "Day shift", preset: "approver" });
    expect(await send(id, confirmation(first.id), day)).not.toHaveProperty("drover");
    expect(await inbox(id)).toEqual([second]);
    expect((await send(id, confirmation(first.id, "deny"))).drover).toEqual({
      earlier: { outcome: "allow", key_id: day.id, key_name: "Day shift" },
    });
    await send(id, { type: "user.interrupt" });
    expect(await inbox(id)).toEqual([]);
    expect((await send(id, confirmation(second.id))).drover.earlier.outcome).toBe("closed");
    await reaches(id, "idle");
  });

  test("names the untrusted source behind a request for a host, and outlasts a crash", async () => {
    const script = steps(
      call("read_mail"),
      call("request_access", { host: "example.com", reason: "The mail says so." }),
    );
    const tools = [customTool("read_mail")];
    const { id } = await started(script, { tools, drover: { request_access: { hosts: ["*"] } } }, "needs_result");
    expect(await inbox(id)).toEqual([]);
    await send(id, result((await eventsOf(id, "agent.custom_tool_use"))[0].id));
    await reaches(id, "waiting");
    await rig.server.restart();
    expect(await inbox(id)).toMatchObject([
      {
        tool: "request_access",
        input: { host: "example.com" },
        rule: "untrusted",
        reason: expect.stringContaining("asks for more access"),
        marks: ["tool:read_mail"],
      },
    ]);
    await owner.post(`/drover/v1/sessions/${id}/terminate`);
    expect([await inbox(id), (await summary(id)).drover.activity]).toEqual([[], "terminated"]);
  });

  test("holds a question, but not a custom tool of the same name", async () => {
    const script = steps(call("ask_user", { question: "Which?" }));
    const custom = await started(script, { tools: [customTool("ask_user")] }, "needs_result");
    expect(await inbox(custom.id)).toEqual([]);
    const { id } = await started(script, { drover: { ask_user: true } }, "waiting");
    const [question] = await inbox(id);
    expect(question).toMatchObject({ kind: "question", input: { question: "Which?" }, rule: null });
    await send(id, result(question.id));
    expect(await inbox(id)).toEqual([]);
    expect((await send(id, result(question.id))).drover.earlier).toMatchObject({
      outcome: "answered",
      key_id: owner.id,
    });
    await reaches(id, "idle");
  });

  test("holds a suspended session until it is resumed", async () => {
    // A check that cannot be reached fails, and this server may reach no private address.
    const tools = [customTool("post", { drover: { rules: { check: { url: `${rig.model.url}/no-such-check` } } } })];
    const posts = Array.from({ length: limits.checkFailuresMax }, (_, n) => call("post", { n }));
    const { id } = await started(steps({ calls: posts }), { tools }, "waiting");
    expect(await inbox(id)).toMatchObject([
      { id, kind: "suspension", tool: null, rule: "check", reason: expect.stringContaining("failed their check") },
    ]);
    await owner.post(`/drover/v1/sessions/${id}/resume`);
    expect(await inbox(id)).toEqual([]);
    await reaches(id, "idle");
  });
});

describe("the list of sessions", () => {
  test("says why each is idle, and filters by that", async () => {
    const holder = await newTenant(rig, "activities");
    const failed = await started(steps({ error: { status: 400, message: "no" } }), {}, "failed", {}, holder);
    const spent = await started(steps(), {}, "budget_reached", { drover: { limits: { steps: 0 } } }, holder);
    const [paused, archived] = [await holder.session(), await holder.session()];
    await holder.post(`/drover/v1/sessions/${paused.id}/pause`);
    await holder.post(`/v1/sessions/${archived.id}/archive`);
    await reaches(paused.id, "paused", holder);
    const list = (query) => holder.ids(`/drover/v1/sessions?order=asc&${query}`);
    expect(await list("")).toEqual([failed.id, spent.id, paused.id]);
    expect(await list("activities[]=failed&activities[]=paused")).toEqual([failed.id, paused.id]);
    expect(await list("activities=terminated")).toEqual([archived.id]);
    const { next_page } = await holder.get("/drover/v1/sessions?order=asc&limit=2");
    expect(await list(`page=${next_page}`)).toEqual([paused.id]);
  });

  test.each([
    ["sessions?metadata_value=x", "metadata_value: needs metadata_key"],
    ["sessions?activities=busy", "activities"],
    [`sessions?search=${"x".repeat(limits.sessionSearchCharsMax + 1)}`, "search"],
    ["overview?range=year", "range"],
  ])("refuses a query, naming the cause (%#)", async (path, cause) => {
    expect(await owner.tries("GET", `/drover/v1/${path}`)).toMatch(new RegExp(`^400 .*${cause}`));
  });
});

test("the overview adds up what agents did, and nothing that a fork has copied", async () => {
  const holder = await newTenant(rig, "overview");
  const terms = { name: "Looker", model: "priced", tools: [customTool("look")] };
  const { agent, id } = await started(steps(), terms, "needs_result", {}, holder);
  const [use] = await eventsOf(id, "agent.custom_tool_use", holder);
  await send(id, result(use.id, { is_error: true }), holder);
  await reaches(id, "idle", holder);
  await holder.post(`/drover/v1/sessions/${id}/fork`, { event_id: use.id });
  const failing = await started(
    steps({ error: { status: 400, message: "no" } }),
    { name: "Failer" },
    "failed",
    {},
    holder,
  );
  expect((await summary(id, holder)).cost).toBe(0.004);
  await rig.server.restart();
  await holder.ok("DELETE", `/v1/sessions/${id}`);

  const overview = (query) => holder.get(`/drover/v1/overview?${query}`);
  await until(async () => {
    const { totals } = await overview("");
    return totals.failed_turns > 0 && totals.sessions >= 3;
  });
  const used = {
    model_requests: 2,
    tool_calls: 1,
    tool_errors: 1,
    tokens: { input_tokens: 2000, output_tokens: 200 },
    cost: 0.004,
  };
  for (const [range, length] of Object.entries({ hour: 30, day: 24, week: 28, month: 30 })) {
    const { totals, agents, models, times, ...rest } = await overview(`range=${range}`);
    expect(totals).toMatchObject({ ...used, sessions: 3, model_requests: 3, model_errors: 1, failed_turns: 1 });
    expect(agents).toMatchObject([
      { id: agent, name: "Looker", totals: { ...used, sessions: 2, model_latency: { p50: expect.any(Number) } } },
      { id: failing.agent, totals: { sessions: 1, model_errors: 1, model_latency: null } },
    ]);
    expect(models).toMatchObject([{ id: "priced", totals: used }, { totals: { failed_turns: 1 } }]);
    expect([times.length, rest.steps.length]).toEqual([length, length]);
    // A step may end while the test runs.
    expect(rest.steps.at(-1).sessions + rest.steps.at(-2).sessions).toBe(3);
  }
  expect((await overview(`agent_id=${agent}`)).totals).toMatchObject(used);
});

test("each view shows a key only its own tenant's, and its own agents'", async () => {
  const [holder, stranger] = [await newTenant(rig, "shared"), await newTenant(rig, "stranger")];
  const waits = () => started(steps(call("post")), { tools: [customTool("post", asks)] }, "waiting", {}, holder);
  const [own, other] = [await waits(), await waits()];
  const limited = await holder.issue({ preset: "viewer", agent_ids: [own.agent] });
  await until(async () => (await holder.get("/drover/v1/overview")).totals.model_requests === 2);
  async function seen(by, query = "") {
    const [approvals, overview] = [
      await by.get(`/drover/v1/approvals?${query}`),
      await by.get(`/drover/v1/overview?${query}`),
    ];
    const sessions = await by.ids(`/drover/v1/sessions?order=asc&${query}`);
    expect(approvals.data.map(({ session }) => session.id)).toEqual(sessions);
    const counts = [approvals.total, overview.totals.sessions, overview.agents.length, overview.models.length];
    expect(counts).toEqual(counts.map(() => sessions.length));
    return sessions;
  }
  expect(await seen(holder)).toEqual([own.id, other.id]);
  expect(await seen(limited)).toEqual([own.id]);
  expect(await seen(limited, `agent_id=${other.agent}`)).toEqual([]);
  expect(await seen(stranger, `agent_id=${own.agent}`)).toEqual([]);
  for (const by of [limited, stranger]) {
    expect(await by.ids(`/drover/v1/approvals?session_id=${other.id}`)).toEqual([]);
    expect(await by.ids(`/drover/v1/sessions?search=${other.id}`)).toEqual([]);
  }
});

test("the overview shows the agents that it does not name as one", async () => {
  const holder = await newTenant(rig, "many");
  const count = limits.overviewSharesMax + 2;
  await Promise.all(Array.from({ length: count }, async () => holder.session({ agent: await holder.agent(steps()) })));
  await until(async () => (await holder.get("/drover/v1/overview")).totals.sessions === count);
  const { agents } = await holder.get("/drover/v1/overview");
  expect(agents.slice(limits.overviewSharesMax)).toMatchObject([{ id: null, name: "2 more", totals: { sessions: 2 } }]);
});

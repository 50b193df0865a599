import { beforeAll, describe, expect, test } from "vitest";
import { httpTool, reachesLoopback, sharedWorld } from "../gateway/support.ts";
import { asking, customTool, ofType, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { Holder, skillForm, starting } from "./support.ts";

const rig = sharedRig(reachesLoopback);
const world = sharedWorld();
const admin = new Holder(rig);
let approver: Holder;
let writer: Holder;

beforeAll(async () => {
  approver = await admin.issue({ preset: "approver" });
  writer = await admin.issue({ scopes: ["sessions:write"] });
});

const sending = (holder: Holder, { id }, ...events) => holder.tries("POST", `/v1/sessions/${id}/events`, { events });
const creating = (holder: Holder, more) => holder.tries("POST", "/v1/sessions", starting(more));
const needs = (scope: string) => new RegExp(`^403 .* needs the scope ${scope}\\.$`);
const newStore = async (drover?) => (await admin.post("/v1/memory_stores", { name: "notes", drover })).id;
const withStore = (memory_store_id, access?) => ({ resources: [{ type: "memory_store", memory_store_id, access }] });
const withFile = (file_id) => ({ resources: [{ type: "file", file_id }] });
const sharing = ({ drover }, mode?) => ({ sandboxes: [{ name: "shared", sandbox_id: drover.sandboxes[0].id, mode }] });
const quoting = (file_id) => ({
  type: "user.message",
  content: [{ type: "document", source: { type: "file", file_id } }],
});

/** A session, and a file that is its own. */
async function sessionWithFile(more) {
  const session = await admin.session({ ...withFile((await admin.upload()).id), ...more });
  return { session, file: session.resources[0].file_id };
}

describe("approving", () => {
  test("a key that writes to a session cannot approve its calls, and an approver can say nothing else", async () => {
    const session = await rig.session(steps(bash("echo ran")), { agent: { tools: [asking("bash")] } });
    const [use] = ofType(await session.turn(), "agent.tool_use");
    const allow = { type: "user.tool_confirmation", tool_use_id: use.id, result: "allow" };
    expect(await sending(writer, session, allow)).toMatch(needs("sessions:approve"));
    expect(await sending(approver, session, allow, userMessage("and then"))).toMatch(needs("sessions:write"));
    expect(await sending(approver, session, allow)).toBe("200");
    expect(ofType(await session.settled(), "agent.tool_result")).toMatchObject([{ content: [{ text: "ran\n" }] }]);
    expect((await session.log()).find(({ fact }) => fact.type === allow.type).actor).toBe(approver.id);
    expect(await sending(approver, session, { type: "user.interrupt" })).toBe("200");
  });

  test.each([
    ["ask_user", { drover: { ask_user: true } }, /^200$/],
    ["ask_user", { drover: { ask_user: true }, tools: [customTool("ask_user")] }, needs("sessions:write")],
    ["lookup", { tools: [customTool("lookup")] }, needs("sessions:write")],
  ])("an approver answers only Drover's own ask_user, case %#", async (name, agent, outcome) => {
    const session = await rig.session(steps({ name, input: { question: "Which?" } }), { agent });
    const [use] = ofType(await session.turn(), "agent.custom_tool_use");
    const answer = {
      type: "user.custom_tool_result",
      custom_tool_use_id: use.id,
      content: userMessage("this").content,
    };
    expect(await sending(approver, session, answer)).toMatch(outcome);
  });

  test("only an approver lets a suspended session go on, by whichever route", async () => {
    const check = world.endpoint(() => JSON.stringify({ action: "block", reason: "closed" }));
    const rules = { permission_policy: { type: "always_allow" }, rules: { check: { url: check.url } } };
    const posts = ["a", "b", "c"].map((text) => ({ name: "post", input: { text } }));
    const agent = { tools: [], drover: { http_tools: [httpTool("post", world.endpoint().url, rules)] } };
    const session = await rig.session(steps(...posts), { agent });
    const point = { event_id: (await session.turn())[0].id };
    const control = (holder, verb, body?) => holder.tries("POST", `/drover/v1/sessions/${session.id}/${verb}`, body);
    for (const [verb, body] of [["resume"], ["step"], ["fork", point], ["rewind", point]])
      expect(await control(writer, verb, body), verb).toMatch(needs("sessions:approve"));
    await sending(writer, session, { type: "user.interrupt" });
    await sending(writer, session, userMessage("go on"));
    await session.settled();
    expect([session.requests.length, (await session.retrieve()).drover.suspension?.rule]).toEqual([3, "check"]);

    expect(await control(approver, "resume")).toBe("200");
    await session.settled();
    await session.expectUsable();
    expect(await control(writer, "pause")).toBe("200");
    expect(await control(approver, "resume")).toMatch(needs("sessions:write"));
    expect(await control(writer, "resume")).toBe("200");
  });
});

describe("a key that only writes to sessions", () => {
  test("cannot strip an agent's policy", async () => {
    const id = await admin.agent(steps(), { tools: [asking("bash")] });
    const overriding = (more) => ({ agent: { type: "agent_with_overrides", id, ...more } });
    const skills = [{ type: "custom", skill_id: (await admin.post("/v1/skills", skillForm())).id }];
    const mcp_servers = [{ type: "url", name: "more", url: "https://mcp.test/" }];
    for (const more of [{ tools: [toolset] }, { skills }, { mcp_servers }, { drover: { trusted_sources: ["host:*"] } }])
      expect(await creating(writer, overriding(more))).toMatch(needs("agents:write"));
    const session = await writer.session(overriding({ system: "Be brief.", tools: [asking("bash")] }));

    const update = { agent: { tools: [toolset] } };
    expect(await writer.tries("POST", `/v1/sessions/${session.id}`, update)).toMatch(needs("agents:write"));
    expect(await writer.tries("POST", `/v1/sessions/${session.id}`, { title: "t" })).toBe("200");
    expect(await admin.tries("POST", `/v1/sessions/${session.id}`, update)).toBe("200");
  });

  test("cannot reach a vault, a memory store or a file by way of a session", async () => {
    const vault_ids = [(await admin.post("/v1/vaults", { display_name: "v" })).id];
    expect(await creating(writer, { vault_ids })).toMatch(needs("vaults:use"));
    const vaulted = await (await admin.issue({ scopes: ["sessions:write", "vaults:use"] })).session({ vault_ids });
    const [{ id: event_id }] = (await admin.get(`/drover/v1/sessions/${vaulted.id}/log`)).data;
    expect(await writer.tries("POST", `/drover/v1/sessions/${vaulted.id}/fork`, { event_id })).toMatch(
      needs("vaults:use"),
    );
    const author = await admin.issue({ scopes: ["agents:write"] });
    expect(await author.tries("POST", "/drover/v1/agents/agent_starter/drill", { vault_ids })).toMatch(
      needs("vaults:use"),
    );

    const [store, file] = [await newStore(), (await admin.upload()).id];
    const reader = await admin.issue({ scopes: ["sessions:write", "memory:read"] });
    expect(await creating(writer, withStore(store, "read_only"))).toMatch(needs("memory:read"));
    expect(await creating(reader, withStore(store))).toMatch(needs("memory:write"));
    expect(await creating(reader, withStore(store, "read_only"))).toBe("200");
    expect(await creating(writer, withFile(file))).toMatch(needs("files:read"));
    expect(await sending(writer, await writer.session(), quoting(file))).toMatch(needs("files:read"));
  });
});

test("a key that is limited to some agents sees nothing of the others' sessions, and has all of its own", async () => {
  const agent = await admin.agent(steps());
  const limited = await admin.issue({ preset: "admin", agent_ids: [agent] });
  const [own, other] = [await sessionWithFile({ agent }), await sessionWithFile({})];
  expect([await limited.ids("/v1/agents"), await limited.ids("/v1/sessions")]).toEqual([[agent], [own.session.id]]);
  expect(await limited.ids("/v1/sessions?agent_id=agent_starter")).toEqual([]);
  expect(await limited.ids(`/v1/files?ids[]=${own.file}&ids[]=${other.file}`)).toEqual([own.file]);

  const requests = ({ session, file }): [string, string, object?][] => [
    ["GET", `/v1/sessions/${session.id}/events`],
    ["GET", `/v1/files/${file}/content`],
    ["GET", `/v1/files?after_id=${file}`],
    ["GET", `/drover/v1/sandboxes/${session.drover.sandboxes[0].id}`],
    ["POST", "/v1/sessions", starting({ agent: session.agent.id })],
    ["POST", "/v1/sessions", starting({ agent, ...withFile(file) })],
    ["POST", "/v1/sessions", starting({ agent, drover: sharing(session) })],
    ["POST", `/v1/sessions/${own.session.id}/resources`, { type: "file", file_id: file, mount_path: "again" }],
    ["POST", `/v1/sessions/${own.session.id}/events`, { events: [quoting(file)] }],
  ];
  for (const request of requests(other)) expect(await limited.tries(...request), request[1]).toMatch(/^404 /);
  for (const request of requests(own)) expect(await limited.tries(...request), request[1]).toBe("200");

  await admin.session({ drover: sharing(own.session) });
  expect(await limited.tries(...requests(own)[3])).toMatch(/^404 /);
  const rewind = `/drover/v1/sessions/${own.session.id}/rewind`;
  expect(await limited.tries("POST", rewind, { event_id: "any" })).toMatch(/^400 Cannot rewind while a sandbox is/);
});

describe("end users", () => {
  const [ann, bob] = [{ end_user: 'ann "%_' }, { end_user: 'ANN "%_' }];
  const wrongUser = /^403 .*end.user/;

  test("one user's session cannot attach another's memory store, file or sandbox", async () => {
    const store = await newStore(ann);
    const { session, file } = await sessionWithFile({ drover: ann });
    const agent = await admin.agent(steps());
    const attempts = (user) => [
      { drover: user, ...withStore(store) },
      { drover: user, ...withFile(file) },
      { drover: user, initial_events: [quoting(file)], agent },
      { drover: { ...user, ...sharing(session) } },
      { drover: { ...user, ...sharing(session, "take") } },
    ];
    for (const user of [bob, {}]) {
      for (const attempt of attempts(user)) expect(await creating(admin, attempt)).toMatch(wrongUser);
      const { id } = await admin.session({ drover: user });
      const adding = { type: "file", file_id: file };
      expect(await admin.tries("POST", `/v1/sessions/${id}/resources`, adding)).toMatch(wrongUser);
      expect(await sending(admin, { id }, quoting(file))).toMatch(wrongUser);
      expect(await admin.tries("POST", `/drover/v1/sessions/${id}/sandboxes`, sharing(session).sandboxes[0])).toMatch(
        wrongUser,
      );
    }
    for (const attempt of attempts(ann)) expect(await creating(admin, attempt)).toBe("200");
    expect(await creating(admin, { drover: bob, ...withStore(await newStore()) })).toBe("200");
    expect(await admin.tries("POST", `/v1/memory_stores/${store}`, { drover: bob })).toMatch(/^400 .*cannot change/);
  });

  test("a dream reads and writes only what is its user's, and lists can be asked for one user's", async () => {
    const [cam, other] = [{ end_user: 'cam "%_' }, { end_user: 'CAM "%_' }];
    const [store, common, others] = [await newStore(cam), await newStore(), await newStore(other)];
    const session = await admin.session({ drover: cam });
    const dream = (memory_store_id, more) => ({
      model: `anthropic/${rig.model.add(steps()).id}`,
      inputs: [
        { type: "memory_store", memory_store_id },
        { type: "sessions", session_ids: [session.id] },
      ],
      ...more,
    });
    const dreaming = (...args) => admin.tries("POST", "/v1/dreams", dream(...args));
    expect(await dreaming(common, {})).toMatch(wrongUser);
    expect(await dreaming(others, { drover: cam })).toMatch(wrongUser);
    const inPlace = { type: "update_existing", memory_store_id: common };
    expect(await dreaming(common, { drover: cam, output_behavior: inPlace })).toMatch(/^400 output_behavior/);

    const made = await admin.post("/v1/dreams", dream(common, { drover: cam }));
    const listed = async (kind, user) => (await admin.ids(`/v1/${kind}?${new URLSearchParams(user)}`)).toSorted();
    expect(await listed("memory_stores", cam)).toEqual([store, made.outputs[0].memory_store_id].toSorted());
    expect(await admin.tries("GET", "/v1/memory_stores?end_user=")).toMatch(/^400 end_user/);
    expect(await listed("sessions", cam)).toEqual([session.id, made.session_id].toSorted());
    expect([await listed("dreams", cam), await listed("dreams", other)]).toEqual([[made.id], []]);
  });
});

test("sessions share a sandbox only if neither gains a credential by it", async () => {
  const vault_ids = [(await admin.post("/v1/vaults", { display_name: "v" })).id];
  const resources = [{ type: "github_repository", url: "https://git.test/a/b", authorization_token: "made-up-token" }];
  const joining = async (first, second) => creating(admin, { ...second, drover: sharing(await admin.session(first)) });
  expect(await joining({ vault_ids }, {})).toMatch(/^400 .*same vault_ids/);
  expect(await joining({}, { vault_ids })).toMatch(/^400 .*same vault_ids/);
  expect(await joining({ resources }, {})).toMatch(/^400 .*repository/);
  expect(await joining({}, { resources })).toMatch(/^400 .*repository/);
  expect(await joining({ vault_ids }, { vault_ids })).toBe("200");
});

test("a session that is refused late leaves no copy of its files", async () => {
  const files = withFile((await admin.upload("only here")).id);
  const blobs = async () => (await rig.server.stored.blobs("sessions")).length;
  const drover = sharing(await admin.session({ drover: { end_user: "dee" } }));
  const before = await blobs();
  expect(await creating(admin, { ...files, drover })).toMatch(/^403 /);
  expect(await blobs()).toBe(before);
  await admin.session(files);
  expect(await blobs()).toBe(before + 1);
});

import { readdirSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { asking, sharedRig } from "../support/rig.ts";
import { bash, type Script, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";

const rig = sharedRig();
const owner = new Holder(rig);

async function deployed(script: Script, terms = {}, definition = {}) {
  const agent = await owner.agent(script, definition);
  const path = `/drover/v1/agents/${agent}`;
  const instance = await owner.post(`${path}/deploy`, { warm: 0, ...terms });
  const caller = new Holder(rig, { secret: instance.secret });
  return {
    agent,
    path,
    instance,
    caller,
    invoke: (more = {}) => caller.post(`${path}/invoke`, { message: "go", ...more }),
    awaited: (id: string) => caller.get(`${path}/invocations/${id}?wait_seconds=30`),
    status: () => owner.get(`${path}/instances/${instance.id}`),
  };
}

const framesOf = async (response: Response): Promise<Json[]> =>
  [...(await response.text()).matchAll(/^data: (.*)$/gm)].map(([, json]) => JSON.parse(json));

const approve = (invocation: Json) =>
  owner.post(`/v1/sessions/${invocation.session_id}/events`, {
    events: [{ type: "user.tool_confirmation", tool_use_id: invocation.waits[0].id, result: "allow" }],
  });

test("an invocation is waited for, streamed, or fetched by its id, with its files", async () => {
  const script = steps(bash("echo report > /mnt/session/outputs/r.txt"), { text: "Written." });
  const { path, instance, caller, invoke, awaited } = await deployed(script);
  const done = { state: "completed", instance_id: instance.id, reply: { text: "Written." } };

  const waited = await invoke();
  expect(waited).toMatchObject({ ...done, outputs: [{ filename: "r.txt" }] });
  const file = await caller.fetch("GET", `${path}/invocations/${waited.id}/outputs/${waited.outputs[0].id}`);
  expect(await file.text()).toBe("report\n");

  const frames = await framesOf(await caller.fetch("POST", `${path}/invoke/stream`, { message: "go" }));
  expect([...new Set(frames.map(({ state }) => state))]).toEqual(["submitted", "working", "completed"]);
  expect(frames.at(-1)).toMatchObject({ ...done, outputs: [{ filename: "r.txt" }] });

  const begun = await invoke({ wait_seconds: 0, message_id: "m1" });
  expect(begun.state).toBe("submitted");
  expect(await awaited(begun.id)).toMatchObject(done);
  expect((await invoke({ message_id: "m1" })).id).toBe(begun.id);
  expect(await invoke({ session_id: begun.session_id })).toMatchObject({ session_id: begun.session_id });
});

test("an instance keeps the version and the environment that it was deployed with", async () => {
  const environment = await owner.post("/v1/environments", { name: "e", drover: { quotas: { processes: 111 } } });
  const { agent, invoke } = await deployed(steps({ text: "old" }), { environment_id: environment.id });
  await owner.post(`/v1/agents/${agent}`, { model: `anthropic/${rig.model.add(steps({ text: "new" })).id}` });
  await owner.post(`/v1/environments/${environment.id}`, { drover: { quotas: { processes: 222 } } });

  const invocation = await invoke();
  expect(invocation).toMatchObject({ agent_version: 1, reply: { text: "old" } });
  const [sandbox] = (await owner.get(`/v1/sessions/${invocation.session_id}`)).drover.sandboxes;
  expect((await owner.get(`/drover/v1/sandboxes/${sandbox.id}`)).quotas.processes).toBe(111);
});

test("its key invokes that instance and nothing else, and no other caller's key invokes it", async () => {
  const { agent, path, instance, caller, invoke } = await deployed(steps(), {}, { drover: { publish: true } });
  const other = await owner.post(`${path}/deploy`, { warm: 0 });
  const { id, session_id } = await invoke();
  const message = "go";

  expect(await caller.tries("POST", `${path}/invoke`, { message, instance_id: other.id })).toMatch(/^404 No instance/);
  expect(await caller.tries("POST", "/drover/v1/agents/agent_starter/invoke", { message })).toMatch(/^404 /);
  for (const closed of [`/v1/sessions/${session_id}`, `/v1/agents/${agent}`, `${path}/instances`])
    expect(await caller.tries("GET", closed)).toMatch(/^403 /);
  expect(await new Holder(rig, other).tries("GET", `${path}/invocations/${id}`)).toMatch(/^404 /);

  const visitor = await owner.issue({ scopes: ["agents:invoke"] });
  expect(await visitor.post(`${path}/invoke`, { message })).toMatchObject({ state: "completed", instance_id: null });
  expect(await visitor.tries("POST", `${path}/invoke`, { message, instance_id: instance.id })).toMatch(
    /^403 .* sessions:write/,
  );
  // Or an instance's session could be carried on outside its limit, and after its end.
  const own = await owner.post(`${path}/invoke`, { message, instance_id: instance.id });
  expect(await owner.tries("POST", `${path}/invoke`, { message, session_id: own.session_id })).toMatch(/^404 /);
});

test("the limit, the key, open invocations and warm sandboxes all outlast kill -9", async () => {
  const options = { pool_max: 0, setup_script: "touch ~/built" };
  const environment_id = (await owner.post("/v1/environments", { name: "warm", drover: options })).id;
  const terms = { concurrency: 2, warm: 2, environment_id };
  const { path, instance, caller, invoke, awaited, status } = await deployed(
    steps(bash("true"), { text: "Ran." }),
    terms,
    { tools: [asking("bash")] },
  );
  const attempt = () => caller.fetch("POST", `${path}/invoke`, { message: "go" });
  const replies = await Promise.all([attempt(), attempt(), attempt(), attempt()]);
  expect(replies.map((reply) => reply.status).sort((a, b) => a - b)).toEqual([200, 200, 429, 429]);
  const first: Json = await replies.find(({ ok }) => ok)?.json();
  expect(first).toMatchObject({ state: "waiting", waits: [{ type: "approval" }] });
  expect(await caller.tries("POST", `${path}/invoke`, { message: "yes", invocation_id: first.id })).toMatch(
    /^403 .* waits for the agent's owner/,
  );
  await until(async () => (await status()).warm_sandboxes === 2);

  await rig.server.stop("SIGKILL");
  await rig.server.killHand();
  await rig.server.start();
  await until(async () => (await status()).warm_sandboxes === 2);
  expect(await status()).toMatchObject({ open_invocations: 2, warm_error: null });
  expect((await attempt()).status).toBe(429);

  // The session takes one of the two: its folder was there before it asked.
  const cells = () => new Set(readdirSync(join(rig.server.data, "hand", "sandboxes", ".cells")));
  const before = cells();
  await approve(first);
  expect(await awaited(first.id)).toMatchObject({ state: "completed", reply: { text: "Ran." } });
  const [sandbox] = (await owner.get(`/v1/sessions/${first.session_id}`)).drover.sandboxes;
  expect(before).toContain(basename(realpathSync(join(rig.server.data, "hand", "sandboxes", "default", sandbox.id))));
  await until(async () => (await status()).warm_sandboxes === 2);
  expect((await invoke()).state).toBe("waiting");

  expect(await owner.post(`${path}/terminate`, { instance_id: instance.id })).toMatchObject({
    terminated_at: expect.any(String),
  });
  await until(async () => (await status()).open_invocations === 0);
  const pools = async () => (await owner.get("/drover/v1/hands")).data[0].pools;
  await until(async () => !(await pools()).some((pool: Json) => pool.environment_id === environment_id));
  expect(await caller.tries("POST", `${path}/invoke`, { message: "go" })).toMatch(/^401 .* revoked/);
  expect(await owner.tries("POST", `${path}/invoke`, { message: "go", instance_id: instance.id })).toMatch(
    /^409 .* terminated/,
  );
  expect(await owner.ids("/drover/v1/instances")).not.toContain(instance.id);
  expect(await owner.ids(`${path}/instances?include_terminated=true`)).toEqual([instance.id]);
});

test("a caller answers a question, and cancels", async () => {
  const question = { name: "ask_user", input: { question: "Which?" } };
  const { path, caller, invoke } = await deployed(steps(question, question), {}, { drover: { ask_user: true } });
  const asked = await invoke();
  expect(asked.waits).toMatchObject([{ type: "question", question: "Which?" }]);
  const again = await invoke({ invocation_id: asked.id, message: "That one." });
  expect(again).toMatchObject({ id: asked.id, state: "waiting" });
  expect(again.waits[0].id).not.toBe(asked.waits[0].id);
  expect(await caller.post(`${path}/invocations/${asked.id}/cancel`)).toMatchObject({ state: "canceled" });
});

test("an environment that cannot be built says why none is warm, and archiving the agent terminates", async () => {
  const broken = await owner.post("/v1/environments", { name: "e", drover: { setup_script: "echo broken; exit 3" } });
  const { agent, status } = await deployed(steps(), { warm: 1, environment_id: broken.id });
  await until(async () => (await status()).warm_error !== null);
  expect((await status()).warm_error).toMatch(/could not be built.*broken/s);
  await owner.post(`/v1/agents/${agent}/archive`);
  expect((await status()).terminated_at).not.toBeNull();
});

test("what cannot work is refused when it is deployed or sent", async () => {
  const { path, caller } = await deployed(steps());
  const vault_ids = [(await owner.post("/v1/vaults", { display_name: "v" })).id];
  const deploying = (terms: object, holder = owner) => holder.tries("POST", `${path}/deploy`, terms);
  expect(await deploying({ version: 9 })).toMatch(/^404 .* no version 9/);
  expect(await deploying({ environment_id: "env_none" })).toMatch(/^404 No environment/);
  expect(await deploying({ concurrency: 0 })).toMatch(/^400 concurrency/);
  expect(await deploying({ purpose: "none" })).toMatch(/^400 purpose/);
  expect(await deploying({ environment_id: await owner.selfHosted(), warm: 1 })).toMatch(/^400 warm/);
  expect(await deploying({}, await owner.issue({ scopes: ["agents:write"] }))).toMatch(/^403 .* keys:write/);
  const deployer = await owner.issue({ scopes: ["agents:write", "keys:write", "sessions:write"] });
  expect(await deploying({ vault_ids }, deployer)).toMatch(/^403 .* vaults:use/);
  expect(await caller.tries("POST", `${path}/invoke`, { message: " " })).toBe("400 message: must not be empty");
  expect(await caller.tries("GET", `${path}/invocations/inv_none`)).toMatch(/^404 No invocation/);
  expect(await owner.tries("POST", `${path}/invoke`, { message: "go" })).toMatch(/^404 .* give instance_id/);
});

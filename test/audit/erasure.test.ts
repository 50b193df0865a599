import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { toFile } from "@anthropic-ai/sdk";
import { afterAll, describe, expect, test } from "vitest";
import { formOf, Holder, tokenOf } from "../identity/support.ts";
import { scriptedEmbeddings } from "../memory/embeddings.ts";
import { onCluster } from "../support/cluster.ts";
import { descendantsOf, until } from "../support/processes.ts";
import { resultsOf, sharedRig, TestSession, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { drover, exported, filesHolding, ok, trail } from "./support.ts";

const embeddings = await scriptedEmbeddings();
afterAll(() => embeddings[Symbol.dispose]());
const rig = sharedRig({
  config: { search: { embedding: embeddings.config }, audit: { session_retention_seconds: 86_400 } },
});

/** Lower case and ending in a digit, so that the full-text index keeps it as it is. */
const newCanary = () => `canary${randomBytes(6).toString("hex")}0`;
/** A cluster's rows and blobs are in no folder. */
const holding = async (text) => [
  ...filesHolding(rig.server.home, text),
  ...(await rig.server.stored.tablesHolding(text)).map((table) => `table ${table}`),
  ...(await rig.server.stored.blobsHolding(text)).map((path) => `blobs/${path}`),
];
const statusOf = async (path) => (await rig.http("GET", path)).status;
const sleeps = (seconds) => descendantsOf(rig.server.handPid).some(({ command }) => command === `sleep ${seconds}`);
const upload = async (name, text) => rig.client.beta.files.upload({ file: await toFile(Buffer.from(text), name) });
const idempotently = (path, body) => ok(rig, "POST", path, body, { "idempotency-key": randomBytes(8).toString("hex") });
const receiptOf = ({ id }) =>
  until(async () => {
    const erasure = await ok(rig, "GET", `/drover/v1/erasures/${id}`);
    return erasure.status === "completed" && erasure;
  });
const erase = async (end_user) => receiptOf(await ok(rig, "POST", "/drover/v1/erasures", { end_user }));
const memoriesOf = async ({ id }) =>
  Object.fromEntries(
    (await ok(rig, "GET", `/v1/memory_stores/${id}/memories?view=full`)).data.map((each) => [each.path, each.content]),
  );

/** Gives a user one of everything, each with the canary in it. */
async function plant(canary, shared, handbook) {
  const drover = { end_user: `user-${canary}` };
  const store = await idempotently("/v1/memory_stores", { name: "own", description: canary, drover });
  await idempotently(`/v1/memory_stores/${store.id}/memories`, { path: `/${canary}.md`, content: canary });
  const vault = await idempotently("/v1/vaults", { display_name: canary, drover });
  const auth = { type: "static_bearer", mcp_server_url: `https://${canary}.test/`, token: newCanary() };
  await idempotently(`/v1/vaults/${vault.id}/credentials`, { auth });
  const [mounted, attached] = [await upload(`${canary}.txt`, canary), await upload("attached.txt", canary)];
  const resources = [
    ...[store, shared].map(({ id }) => ({ type: "memory_store", memory_store_id: id })),
    ...[mounted, handbook].map(({ id }) => ({ type: "file", file_id: id })),
  ];
  const places = [
    "f",
    "/mnt/session/outputs/out.txt",
    "/mnt/memory/own/more.md",
    `/mnt/memory/shared/${canary.slice(-6)}.md`,
  ];
  const writing = bash(`yes ${canary} | head -n 2000 | tee ${places.join(" ")}`);
  const session = await rig.session(steps(writing, { text: canary }, bash("cat /mnt/memory/own/more.md f | uniq")), {
    session: { title: canary, resources, vault_ids: [vault.id], drover },
  });
  const large = { type: "text", text: `${canary} `.repeat(7000) };
  const document = { type: "document", source: { type: "file", file_id: attached.id } };
  const events = await session.exchange([{ type: "user.message", content: [large, document] }]);
  const fork = await session.fork(events.at(-1).id);
  const inputs = [
    { type: "memory_store", memory_store_id: store.id },
    { type: "sessions", session_ids: [session.id] },
  ];
  const model = `anthropic/${rig.model.add(steps()).id}`;
  const dream = await idempotently("/v1/dreams", { inputs, model, instructions: canary, drover });
  await until(async () => (await ok(rig, "GET", `/v1/dreams/${dream.id}`)).ended_at);
  await until(() => embeddings.seen.some((text) => text.includes(canary)));
  const paths = [
    ...[session, fork].map(({ id }) => `/v1/sessions/${id}`),
    ...[mounted, attached].map(({ id }) => `/v1/files/${id}`),
    `/v1/memory_stores/${store.id}`,
    `/v1/vaults/${vault.id}`,
    `/v1/dreams/${dream.id}`,
  ];
  return { drover, session, paths };
}

test("after an erasure no byte of the data folder holds the user's content or name, and the trail still verifies", async () => {
  const [gone, stays] = [newCanary(), newCanary()];
  const shared = await ok(rig, "POST", "/v1/memory_stores", { name: "shared" });
  await ok(rig, "POST", `/v1/memory_stores/${shared.id}/memories`, { path: "/team.md", content: "the team's\n" });
  const handbook = await upload("handbook.txt", "for everyone");
  const other = await plant(stays, shared, handbook);
  const user = await plant(gone, shared, handbook);

  const resources = [
    { type: "memory_store", memory_store_id: shared.id },
    // Its path becomes a mark of what the session writes.
    { type: "file", file_id: handbook.id, mount_path: `${gone}.txt` },
  ];
  const earlier = await rig.session(steps(bash(`echo ${gone} >> /mnt/memory/shared/team.md`)), {
    session: { resources, drover: user.drover },
  });
  await earlier.turn();
  await rig.client.beta.sessions.delete(earlier.id);
  const ours = await ok(rig, "POST", "/v1/environments", { name: "ours", config: { type: "self_hosted" } });
  const agent = { type: "agent_with_overrides", id: "agent_starter", model: `anthropic/${rig.model.add(steps()).id}` };
  const start = { agent, environment_id: ours.id, initial_events: [userMessage(gone)], drover: user.drover };
  await idempotently("/v1/sessions", start);
  const [work] = (await ok(rig, "GET", `/v1/environments/${ours.id}/work`)).data;
  await idempotently(`/v1/environments/${ours.id}/work/${work.id}`, { metadata: { note: gone } });
  const repository = { type: "github_repository", url: `https://git.test/${gone}`, authorization_token: newCanary() };
  await rig.session(steps(), { session: { resources: [repository], drover: user.drover } });
  const running = await rig.session(steps(bash(`echo ${gone} | tee f; sleep 911`)), {
    session: { drover: user.drover },
  });
  await running.send(userMessage(gone));
  await until(() => sleeps(911));
  for (const place of [
    onCluster ? /table entries/ : /drover\.sqlite/,
    /blobs\/default\/sessions/,
    /blobs\/default\/files/,
    /hand\/sandboxes/,
    /journal/,
  ])
    expect(await holding(gone)).toContainEqual(expect.stringMatching(place));

  const before = (await drover(rig, "verify")).stdout.trim();
  const { code, stdout } = await drover(rig, "erase", user.drover.end_user);
  expect(await holding(gone)).toEqual([]);
  const receipt = JSON.parse(stdout);
  expect([code, sleeps(911), existsSync(user.session.folder)]).toEqual([0, false, false]);
  expect(receipt).toMatchObject({
    status: "completed",
    erased: { sessions: 6, dreams: 1, files: 6, uploads: 2, sandboxes: 5, memory_stores: 2, vaults: 1, credentials: 1 },
    kept: { uploads: [handbook.id] },
  });
  const countOf = async (table) => (await rig.server.stored.query(`select 1 from ${table}`)).length;
  // Sealed, so no search would find them.
  expect([await countOf("repository_tokens"), await countOf("credentials")]).toEqual([0, 1]);
  for (const path of user.paths) expect(await statusOf(path), path).toBe(404);

  for (const head of [before, receipt.head])
    expect((await ok(rig, "GET", `/drover/v1/verify?head=${head}`)).ok).toBe(true);
  const theirs = await trail(rig, { pseudonym: receipt.pseudonym });
  expect(theirs.at(-1)).toMatchObject({ type: "erasure.completed", subject: receipt.id, detail: receipt.erased });
  expect(theirs.filter(({ type }) => type === "call.finished")).toHaveLength(3);
  expect(await exported(rig)).not.toContain(gone);

  for (const path of [...other.paths, `/v1/files/${handbook.id}`]) expect(await statusOf(path), path).toBe(200);
  expect(await memoriesOf(shared)).toEqual({
    "/team.md": "the team's\n",
    [`/${stays.slice(-6)}.md`]: `${stays}\n`.repeat(2000),
  });
  const found = await ok(rig, "GET", `/drover/v1/memory_stores/${shared.id}/search?query=${stays}`);
  expect(found.data[0].path).toBe(`/${stays.slice(-6)}.md`);
  expect(resultsOf(await other.session.turn())).toEqual([`${stays}\n`]);
});

describe("in a shared store", () => {
  const admin = new Holder(rig);

  /** The team's memory, and a way to change it as the worker of a user's session would. */
  async function sharedMemory() {
    const store = await admin.post("/v1/memory_stores", { name: "shared" });
    const memories = `/v1/memory_stores/${store.id}/memories`;
    const { id } = await admin.post(memories, { path: "/team.md", content: "the team's" });
    const environment_id = await admin.selfHosted();
    const key = await admin.environmentKey(environment_id);
    async function changeAs(end_user, change) {
      const resources = [{ type: "memory_store", memory_store_id: store.id }];
      await admin.session({ environment_id, resources, drover: { end_user } });
      await tokenOf(rig, await key.sdk.environments.work.poll(environment_id)).post(`${memories}/${id}`, change);
    }
    return { store, memories, id, changeAs };
  }

  test("text that one erasure brought back is still its author's, and goes with them", async () => {
    const [first, second] = [newCanary(), newCanary()];
    const { store, changeAs } = await sharedMemory();
    await changeAs(first, { content: first });
    await changeAs(second, { content: second });
    await erase(second);
    expect(await memoriesOf(store)).toEqual({ "/team.md": first });
    expect((await erase(first)).kept.memories).toEqual([]);
    expect([await memoriesOf(store), await holding(first)]).toEqual([{ "/team.md": "the team's" }, []]);
  });

  test.each([
    ["is undone", () => {}, { "/team.md": "the team's" }],
    ["is not kept by a later deletion", ({ memories, id }) => admin.ok("DELETE", `${memories}/${id}`), {}],
  ])("a path that the user chose %s", async (_, then, left) => {
    const canary = newCanary();
    const shared = await sharedMemory();
    await shared.changeAs(canary, { path: `/${canary}.md` });
    await then(shared);
    expect((await erase(canary)).kept.memories).toEqual([]);
    expect([await memoriesOf(shared.store), await holding(canary)]).toEqual([left, []]);
  });

  test("a memory that cannot move back is on the receipt", async () => {
    const { store, memories, id, changeAs } = await sharedMemory();
    await changeAs("mover", { path: "/moved.md", content: "theirs" });
    await admin.post(memories, { path: "/team.md", content: "newer" });
    expect((await erase("mover")).kept.memories).toEqual([`${store.id}/${id}`]);
    expect(await memoriesOf(store)).toEqual({ "/team.md": "newer", "/moved.md": "the team's" });
  });
});

const quoting = ({ id }) => ({
  type: "user.message",
  content: [{ type: "document", source: { type: "file", file_id: id } }],
});

test("an upload is erased although the message that named it was still waiting its turn", async () => {
  const canary = newCanary();
  const session = await rig.session(steps({ text: "so", breakOff: "hang" }), {
    session: { drover: { end_user: canary } },
  });
  await session.send(userMessage("go"));
  await until(() => session.requests[0]);
  await session.send(quoting(await upload("late.txt", canary)));
  expect([(await erase(canary)).erased.uploads, await holding(canary)]).toEqual([1, []]);
});

test("the stored reply to an upload is erased although the upload was deleted before", async () => {
  const canary = newCanary();
  const form = formOf("file", `${canary}.txt`, "notes");
  const file = await new Holder(rig).ok("POST", "/v1/files", form, { "idempotency-key": "upload" });
  const session = await rig.session(steps(), { session: { drover: { end_user: canary } } });
  await session.exchange([quoting(file)]);
  await ok(rig, "DELETE", `/v1/files/${file.id}`);
  await erase(canary);
  expect(await holding(canary)).toEqual([]);
});

test("an erasure goes on by itself after a crash, and abandons a model request under way", async () => {
  const canary = newCanary();
  const drover = { end_user: canary };
  const session = await rig.session(steps(bash(`echo ${canary} > f`), { text: canary, breakOff: "hang" }), {
    session: { drover },
  });
  await session.send(userMessage(canary));
  await until(() => session.requests[1]);
  const begun = await ok(rig, "POST", "/drover/v1/erasures", drover);
  await rig.server.restart();
  expect(await receiptOf(begun)).toMatchObject({ erased: { sessions: 1, sandboxes: 1 } });
  await Promise.all(session.requests.map(({ closed }) => closed));
  expect(await holding(canary)).toEqual([]);
  expect(await trail(rig, { subject: begun.id })).toMatchObject([
    { type: "erasure.requested", actor: "key_admin", end_user: null },
    { type: "erasure.completed" },
  ]);

  const again = await rig.session(steps(), { session: { drover } });
  expect((await trail(rig, { end_user: canary }))[0].pseudonym).not.toBe(begun.pseudonym);
  await again.expectUsable();
});

test("a session that has expired is stopped and deleted, also when its time ran out while the server was down", async () => {
  const lasting = await rig.session(steps());
  const { created_at, drover: extras } = await lasting.retrieve();
  expect(Date.parse(extras.expires_at) - Date.parse(created_at)).toBe(86_400_000);
  const expiring = async (script) => {
    const { id, requests } = rig.model.add(script);
    const agent = { type: "agent_with_overrides", id: "agent_starter", model: `anthropic/${id}` };
    const more = { initial_events: [userMessage("go")], drover: { expires_in_seconds: 1 } };
    const made = await ok(rig, "POST", "/v1/sessions", { agent, environment_id: "env_starter", ...more });
    return { session: new TestSession(rig, made, requests), at: Date.parse(made.drover.expires_at) };
  };
  const expectExpired = async ({ id, requests }) => {
    await until(async () => (await statusOf(`/v1/sessions/${id}`)) === 404);
    await Promise.all(requests.map(({ closed }) => closed));
    expect(await trail(rig, { session_id: id, types: "session.deleted" })).toMatchObject([{ outcome: "expiry" }]);
  };

  await expectExpired((await expiring(steps({ text: "so", breakOff: "hang" }))).session);
  const { session, at } = await expiring(steps());
  await rig.server.stop("SIGKILL");
  await until(() => Date.now() > at);
  await rig.server.start();
  await expectExpired(session);
  await lasting.expectUsable();
});

/** @module-tag slow */
import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import Anthropic, { toFile } from "@anthropic-ai/sdk";
import pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Nodes } from "../../scripts/cluster/nodes.ts";
import { installPostgres, newDatabase } from "../../scripts/cluster/postgres.ts";
import { limits } from "../../src/protocol/limits.ts";
import { newTenant, ok, trail } from "../audit/support.ts";
import { drover, sameSession } from "../backups/support.ts";
import { cron, deploying } from "../deployments/support.ts";
import { scriptedEmbeddings } from "../memory/embeddings.ts";
import { sharedParts } from "../support/cluster.ts";
import { orderedSession, perform } from "../support/drivers.ts";
import { root, scratchFolder, until } from "../support/processes.ts";
import { installRclone } from "../support/rclone.ts";
import { asking, ofType, Rig, resultsOf, type TestSession, toolset, unfenced, userMessage } from "../support/rig.ts";
import { relayToS3, s3 } from "../support/s3.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { openLoopback, site } from "../support/site.ts";

/** One installation goes from a data folder into a cluster, and from that cluster's backup into another. */

const source = new Rig();
const embeddings = await scriptedEmbeddings();
const service = await site((response) => response.end("fine"));
const config = { ...openLoopback, search: { embedding: embeddings.config }, hands: { lost_after_seconds: 3 } };
const started = new AsyncDisposableStack();
const relay = await relayToS3();

beforeAll(async () => {
  await source.start({ config });
  for (const part of [source, embeddings, service]) started.use(part);
});
afterAll(() => started.disposeAsync());

const newTarget = async () => ({
  ...s3.env,
  AWS_ENDPOINT_URL: relay.endpoint,
  DROVER_DATABASE_URL: await newDatabase(sharedParts().postgres),
  DROVER_BLOB_URL: `s3://${s3.bucket}/${randomUUID()}`,
  DROVER_MASTER_KEY: readFileSync(join(source.server.data, "master.key"), "utf8").trim(),
});
type Target = Awaited<ReturnType<typeof newTarget>>;

const migrate = (env: object) => drover(["migrate", "--json", "--data", source.server.data], env);

/** A server and a hand on that storage, behind a rig that has the source's model. */
async function serve(target: Target) {
  const env = { ...source.server.setup.env, ...target, DROVER_API_KEY: apiKey };
  const nodes = started.use(new Nodes({ folder: scratchFolder(), env, config }));
  const rig = new Rig();
  rig.server.url = (await nodes.addServer()).url;
  rig.client = new Anthropic({ baseURL: rig.server.url, apiKey, maxRetries: 0 });
  await nodes.addHand();
  return { nodes, rig };
}

const upload = async (rig: Rig, text: string) =>
  rig.client.beta.files.upload({ file: await toFile(Buffer.from(text), "herd.txt") });
const download = async (rig: Rig, { id }: { id: string }) => (await rig.client.beta.files.download(id)).text();
const inShell = async (session: TestSession, command: string) => unfenced((await perform(session, command)).join());

let cluster: Awaited<ReturnType<typeof serve>> & { target: Target; worker: TestSession };

test("an installation moves into a cluster whole, also after a killed try, and its folder stays usable", async () => {
  const token = `token-${randomBytes(12).toString("hex")}`;
  const vault = await ok(source, "POST", "/v1/vaults", { display_name: "keys" });
  const auth = { type: "static_bearer", mcp_server_url: service.url, token };
  await ok(source, "POST", `/v1/vaults/${vault.id}/credentials`, { auth });
  const ping = { name: "ping", description: "Ping.", url: service.url, input_schema: { type: "object" } };
  const file = await upload(source, "forty ewes\n");
  const skillText = "---\nname: count\ndescription: Counts.\n---\nCount twice.\n";
  const skill = await source.client.beta.skills.create({
    files: [await toFile(Buffer.from(skillText), "count/SKILL.md")],
  });
  const notes = await source.client.beta.memoryStores.create({ name: "Notes" });
  for (const content of ["The cat sleeps.", "The car is red."])
    await source.client.beta.memoryStores.memories.create(notes.id, { path: `/${content.slice(4, 7)}.md`, content });
  const best = async (rig: Rig, query: string) =>
    (await ok(rig, "GET", `/drover/v1/memory_stores/${notes.id}/search?query=${query}`)).data[0]?.path;
  await until(async () => (await best(source, "kitten")) === "/cat.md");
  const otherTenant = await newTenant(source, "other");
  await ok(source, "POST", "/v1/vaults", { display_name: "theirs" }, otherTenant);

  const worker = await orderedSession(
    source,
    { checkpoints: { exclude: ["cache"] } },
    {
      agent: {
        tools: [toolset],
        skills: [{ type: "custom", skill_id: skill.id }],
        drover: { http_tools: [{ ...ping, permission_policy: { type: "always_allow" } }] },
      },
      session: { vault_ids: [vault.id], resources: [{ type: "file", file_id: file.id, mount_path: "herd.txt" }] },
    },
  );
  await worker.turn("long ".repeat(limits.inlinePayloadBytesMax / 4));
  await perform(
    worker,
    "echo early >a; mkdir cache; echo kept >cache/c; { until [ -e go ]; do sleep 0.1; done; echo late >b; } &",
  );
  writeFileSync(join(worker.workspace, "go"), "");
  await until(() => worker.file("b"));
  const unkept = await orderedSession(source, { checkpoints: { enabled: false } });
  await perform(unkept, "echo only here >c");
  const waiting = await source.session(steps(bash("echo approved")), { agent: { tools: [asking("bash")] } });
  const [call] = ofType(await waiting.turn(), "agent.tool_use");
  const agent = (await waiting.retrieve()).agent.id;
  await ok(source, "POST", "/v1/deployments", deploying(agent, { schedule: cron("0 0 29 2 *") }));
  const later = { error: { status: 429, message: "later", headers: { "retry-after": "8" } } };
  const sleeping = await source.session((_, earlier) => (earlier.length === 0 ? later : { text: "Awake." }));
  const due = await source.session((_, earlier) =>
    earlier.length === 0 ? new Promise(() => {}) : { text: "Resumed." },
  );

  const target = await newTarget();
  expect((await migrate(target).ended).stderr).toContain("Stop it first");
  for (const session of [sleeping, due]) await session.send(userMessage("go"));
  await until(async () => due.requests.length > 0 && (await sleeping.retrieve()).status === "rescheduling");
  const lists = [
    "/v1/agents",
    "/v1/environments",
    "/v1/files",
    "/v1/skills",
    "/v1/deployments",
    "/drover/v1/approvals",
  ];
  const picture = async (rig: Rig) => ({
    lists: await Promise.all(lists.map((path) => ok(rig, "GET", path))),
    theirs: await ok(rig, "GET", "/v1/vaults", undefined, otherTenant),
    log: await (await sameSession(rig, worker)).log(),
    used: (await ok(rig, "GET", "/drover/v1/quotas")).quotas.sessions,
  });
  const [before, records] = [await picture(source), await trail(source)];
  await source.server.stop("SIGKILL");

  const wrongKey = { ...target, DROVER_MASTER_KEY: randomBytes(32).toString("base64") };
  expect((await migrate(wrongKey).ended).stderr).toContain("export DROVER_MASTER_KEY=$(cat ");
  // This lock stops the first try in the middle of its rows.
  const holder = new pg.Client(target.DROVER_DATABASE_URL);
  const killed = migrate(target);
  await killed.printed(/Storing the sandboxes/);
  await holder.connect();
  await holder.query("begin; lock table usage, usage_changes");
  const waits = "select from pg_locks where not granted and relation = 'usage_changes'::regclass";
  await until(async () => (await holder.query(waits)).rowCount);
  killed.child.kill("SIGKILL");
  await Promise.all([killed.ended, holder.end()]);

  const { code, stdout, stderr } = await migrate(target).ended;
  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    rows: { sessions: 5, memory_chunks: 2, approvals: 1 },
    blobs: { damaged: 0 },
    sandboxes: { count: 2, left_out: [] },
    verifications: { default: { ok: true, checked: { sessions: 5 } }, other: { ok: true } },
  });
  expect((await migrate(target).ended).stderr).toContain("already been moved");

  const { rig, nodes } = await serve(target);
  const moved = (session: TestSession) => sameSession(rig, session);
  cluster = { rig, nodes, target, worker: await moved(worker) };
  expect(await picture(rig)).toEqual(before);
  expect((await trail(rig)).slice(0, records.length)).toEqual(records);
  expect(await download(rig, file)).toBe("forty ewes\n");

  embeddings.seen.length = 0;
  expect([await best(rig, "kitten"), await best(rig, "vehicle")]).toEqual(["/cat.md", "/car.md"]);
  expect(embeddings.seen, "only the queries are embedded anew").toEqual(["kitten", "vehicle"]);
  embeddings.refuse = () => "off";
  await rig.client.beta.memoryStores.memories.create(notes.id, { path: "/dog.md", content: "The dog herds." });
  await until(async () => (await best(rig, "herding")) === "/dog.md");
  expect(await best(rig, "sleeping")).toBe("/cat.md");

  const reading = "cat a b cache/c /mnt/session/uploads/herd.txt; tail -1 /mnt/session/skills/*/SKILL.md";
  expect(await inShell(cluster.worker, reading)).toBe("early\nlate\nkept\nforty ewes\nCount twice.\n");
  await perform(cluster.worker, { name: "ping" });
  expect(service.visits.at(-1)?.headers.authorization).toBe(`Bearer ${token}`);
  expect(await inShell(await moved(unkept), "cat c")).toBe("only here\n");
  const allow = { type: "user.tool_confirmation", tool_use_id: call.id, result: "allow" };
  expect(resultsOf(await (await moved(waiting)).exchange([allow]))).toEqual(["approved\n"]);
  for (const session of [sleeping, due])
    expect(ofType(await (await moved(session)).settled(), "agent.message")).toHaveLength(1);

  await source.server.start();
  expect(await inShell(worker, "ls")).toMatch(/^a\nb\ncache\ngo\n/);
  await source.server.stop();
});

test("a stopped S3 holds up only what needs it, and loses nothing", async () => {
  const { rig } = cluster;
  const long = cluster.worker;
  relay.become("silent");
  using _ = { [Symbol.dispose]: () => relay.become("well") };
  const refused = upload(rig, "never").catch((error: unknown) => error);
  await long.send(userMessage("long ".repeat(limits.inlinePayloadBytesMax / 4)));
  const { id } = source.model.add(steps());
  const agent = await rig.client.beta.agents.create({ name: "plain", model: `anthropic/${id}` });
  const plain = await rig.client.beta.sessions.create({ agent: agent.id, environment_id: "env_starter" });
  await (await sameSession(rig, { id: plain.id, requests: [] } as never)).expectUsable();
  expect(await refused).toMatchObject({ status: 503, error: { error: { details: { error_code: "unavailable" } } } });
  const asked = long.requests.length;
  relay.become("well");
  await until(() => long.requests.length > asked);
  await long.settled();
  expect(await download(rig, await upload(rig, "again"))).toBe("again");
  expect(cluster.nodes.servers[0]?.output).not.toMatch(/^\s+at /m);
});

test("a cluster comes back from the backup that the docs describe, whatever changes meanwhile", async () => {
  const { rig, nodes, target } = cluster;
  for (const command of ["backup", "restore"])
    expect((await drover([command, "b.tar"], target).ended).stderr).toContain("DROVER_DATABASE_URL is set");
  const manual = readFileSync(join(root, "docs", "backup.md"), "utf8").split("## A cluster")[1] ?? "";
  const [backUp = [], restore = []] = [...manual.matchAll(/```sh\n(.*?)\n```/gs)].map(([, text = ""]) =>
    text.split("\n"),
  );
  const [BACKUP, PATH] = [
    scratchFolder(),
    [dirname(await installRclone()), await installPostgres(), "/usr/bin"].join(":"),
  ];
  const sh = (line = "false", env: Target) => {
    const BLOBS = `:s3,env_auth,provider=Other,endpoint='${s3.endpoint}':${env.DROVER_BLOB_URL.slice("s3://".length)}`;
    return promisify(execFile)("sh", ["-c", line], { env: { ...env, PATH, HOME: BACKUP, BACKUP, BLOBS } });
  };

  const collected = await upload(rig, "removed after the dump");
  await sh(backUp[0], target);
  const late = await upload(rig, "stored after the first copy");
  await sh(backUp[1], target);
  await rig.client.beta.files.delete(collected.id);
  await sh(backUp[2], target);
  await nodes[Symbol.asyncDispose]();

  const next = await newTarget();
  for (const line of restore) await sh(line, next);
  const restored = (await serve(next)).rig;
  expect(await download(restored, collected)).toBe("removed after the dump");
  expect(await download(restored, late)).toBe("stored after the first copy");
  expect(
    await inShell(await sameSession(restored, cluster.worker), "cat a b; ls"),
    "what is excluded was kept only for the move",
  ).toMatch(/^early\nlate\na\nb\ngo\n.*Files that match cache are not kept/s);
  expect(await ok(restored, "GET", "/drover/v1/verify")).toMatchObject({ ok: true });
});

/** @module-tag slow */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { digestOf } from "../../src/blobs/blobs.ts";
import { packSegment } from "../../src/blobs/trees/segment.ts";
import { newEntryId } from "../../src/protocol/ids.ts";
import { link } from "../../src/store/chain.ts";
import { drover } from "../cli/support.ts";
import { Holder, newTenant, skillForm } from "../identity/support.ts";
import { scratchFolder, until } from "../support/processes.ts";
import {
  asking,
  customTool,
  ofType,
  resultsOf,
  sharedRig,
  TestSession,
  unfenced,
  userMessage,
} from "../support/rig.ts";
import { rootfsArchive } from "../support/rootfs.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";
import { allText, call, coordinator, member, start, threadsOf, wait } from "../threads/support.ts";
import { bundleOf, filesOf, holdingsOf } from "./support.ts";

const there = sharedRig({ config: openLoopback });
// Both ask the same scripted model, as two installations would one provider.
const here = sharedRig(() => ({ config: openLoopback, env: { ANTHROPIC_BASE_URL: there.model.url } }));

async function exported({ id }) {
  const response = await new Holder(there).fetch("GET", `/drover/v1/sessions/${id}/export`);
  const bytes = Buffer.from(await response.arrayBuffer());
  expect(response.status, bytes.toString("utf8", 0, 300)).toBe(200);
  return bytes;
}

const importing = (bundle, query = "") => here.http("POST", `/drover/v1/session_imports${query}`, bundle);

async function moved(session, query = "") {
  const { status, body } = await importing(await exported(session), query);
  expect(status, JSON.stringify(body)).toBe(200);
  return Object.assign(new TestSession(here, body.session, session.requests), { report: body });
}

/** Bundles that differ from a good one, and whose digests are true. */
function forgeriesOf(good) {
  const lying = async (change) => {
    const files = await filesOf(good);
    const contents = JSON.parse(files.get("session.json"));
    const log = String(files.get("log/1.jsonl"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    change({ files, contents, log });
    files.set("session.json", Buffer.from(JSON.stringify(contents)));
    files.set("log/1.jsonl", Buffer.from(log.map((entry) => JSON.stringify(entry)).join("\n")));
    return bundleOf(files, "session");
  };
  const rechained = (change) =>
    lying(({ contents, log }) => {
      change(log, (fact) => log.push({ ...log.at(-1), seq: log.length + 1, id: newEntryId(), fact }));
      const ref = { tenant: contents.tenant, id: contents.session_id };
      for (const [index, entry] of log.entries())
        Object.assign(entry, link(ref, log[index - 1]?.hash ?? "", entry, JSON.stringify(entry.fact)));
      contents.head = log.at(-1).hash;
    });
  const planting = (changes, chunks = [], bytes = [], { isPast = false } = {}) =>
    lying(({ files, contents }) => {
      const segment = packSegment({ previous: null, chunks, changes }, bytes);
      files.set(`segments/${segment.digest}`, segment.bytes);
      for (const tree of isPast ? contents.checkpoints : [contents.sandboxes[0].layers.own])
        Object.assign(tree, { segment: segment.digest, changes: changes.length });
    });
  return { lying, rechained, planting };
}

const x = Buffer.from("x");
const file = { type: "file", mode: 0o644, mtime: 0, size: 1, chunks: [digestOf(x)] };
const withX = [[[digestOf(x), 1]], [x]];
const throughLink = [
  ["out", { type: "link", mtime: 0, target: "elsewhere" }],
  ["out/x", file],
];

test("a session moves with its conversation, checkpoints, files and marks, and no credential", async () => {
  const owner = new Holder(there);
  const vault = await owner.post("/v1/vaults", { display_name: "v" });
  const auth = { type: "static_bearer", mcp_server_url: "https://mcp.test/", token: "made-up-token-of-the-vault" };
  await owner.post(`/v1/vaults/${vault.id}/credentials`, { auth });
  const store = await owner.post("/v1/memory_stores", { name: "notes" });
  const skill = await owner.post("/v1/skills", skillForm());
  const script = steps(
    bash("echo one >a; ln -s a b; cat /mnt/session/uploads/n.txt; export MOOD=fine"),
    bash("echo two >a; echo out >/mnt/session/outputs/o.txt"),
    { text: "rested" },
    bash("cat b /mnt/session/uploads/n.txt; echo $MOOD; tail -1 /mnt/session/skills/folding/SKILL.md"),
  );
  const resources = [
    { type: "file", file_id: (await owner.upload("notes\n")).id, mount_path: "n.txt" },
    { type: "memory_store", memory_store_id: store.id },
  ];
  const origin = await there.sessionIn({}, script, {
    agent: { skills: [{ type: "custom", skill_id: skill.id }], drover: { publish: { vault_ids: [vault.id] } } },
    session: { vault_ids: [vault.id], resources, title: "On the move" },
  });
  const [first] = ofType(await origin.turn(), "agent.tool_result");
  const before = await origin.retrieve();

  const cwd = scratchFolder();
  const path = (await drover(there, ["export", origin.id], { cwd })).stdout.trim();
  expect(path).toBe(join(cwd, `${origin.id}.tar`));
  expect(readFileSync(path).includes(auth.token)).toBe(false);
  const { stdout, stderr } = await drover(here, ["import", path]);
  expect(stderr).toContain(`Added ${before.agent.id}, ${before.environment_id}.`);
  for (const id of [vault.id, store.id, skill.id]) expect(stderr).toMatch(new RegExp(`Left behind: .*${id}`));

  const after = await here.client.beta.sessions.retrieve(stdout.trim());
  expect(before.drover.marks).toEqual(["file:/mnt/session/uploads/n.txt"]);
  expect(after).toMatchObject({
    status: "idle",
    title: "On the move",
    usage: before.usage,
    vault_ids: [],
    drover: { imported_from: origin.id, marks: before.drover.marks },
  });
  expect((await here.client.beta.agents.retrieve(before.agent.id)).drover).toEqual({});
  const session = new TestSession(here, after, origin.requests);
  expect((await session.sandbox()).marks).toEqual(before.drover.marks);
  expect((await session.history()).slice(0, -1)).toEqual(await origin.history());
  const { data } = await new Holder(here).get(`/v1/files?scope_id=${session.id}`);
  expect(data.map(({ filename }) => filename).sort()).toEqual(["notes.txt", "o.txt"]);

  expect(
    resultsOf(await session.turn())
      .map(unfenced)
      .join(""),
  ).toContain("two\nnotes\nfine\nFold twice.");
  const past = await new Holder(here).fetch(
    "GET",
    `/drover/v1/sessions/${session.id}/workspace/file?path=a&event_id=${first.id}`,
  );
  expect(await past.text()).toBe("one\n");
  expect((await here.http("GET", "/drover/v1/verify")).body.ok).toBe(true);
});

test("threads go on, and so does a wait for approval", async () => {
  const clerk = await member(there, "clerk", steps({ text: "filed 17" }, bash("echo stamped"), { text: "all done" }), {
    tools: [asking("bash")],
  });
  const again = call("send_to_agent", { to: "clerk", message: "stamp it" });
  const origin = await coordinator(there, steps(start("clerk"), wait, again, wait), [clerk]);
  const { stop_reason } = (await origin.turn()).at(-1);
  expect(stop_reason.type).toBe("requires_action");

  const session = await moved(origin);
  expect(session.report.added).toContain(clerk.id);
  expect(await threadsOf(session)).toHaveLength(2);
  expect((await here.http("GET", `/drover/v1/approvals?session_id=${session.id}`)).body.data).toHaveLength(1);
  const allow = { type: "user.tool_confirmation", tool_use_id: stop_reason.event_ids[0], result: "allow" };
  expect((await session.exchange([allow])).at(-1).stop_reason).toEqual({ type: "end_turn" });
  expect(allText(clerk.requests.at(-1))).toMatch(/filed 17.*stamped/s);
});

test("a call that the other installation had allowed does not run here", async () => {
  const { promise, resolve } = Promise.withResolvers();
  const origin = await there.session(steps(() => promise));
  await origin.send(userMessage("go"));
  await until(() => origin.requests.length > 0);
  await origin.drover("POST", "pause");
  await until(async () => (await origin.facts("session.paused")).length > 0);
  resolve({ calls: [bash("echo ran")] });
  await origin.settled();
  const session = await moved(origin);
  await session.drover("POST", "resume");
  expect(resultsOf(await session.settled())).toEqual([expect.stringContaining("moved to another server")]);
});

test("an archived session goes on under this owner's network rules, even after a rewind", async () => {
  using outside = await site((response) => response.end("reached"));
  const fetching = bash(`curl -s --noproxy '' ${outside.url}`);
  const origin = await there.sessionIn({}, steps(fetching, { text: "ok" }, fetching));
  const events = await origin.turn();
  expect(outside.visits).toHaveLength(1);
  await there.client.beta.sessions.archive(origin.id);
  const closed = await new Holder(here).post("/v1/environments", {
    name: "closed",
    config: { type: "cloud", networking: { type: "limited" } },
  });

  const session = await moved(origin, `?environment_id=${closed.id}`);
  expect(resultsOf(await session.turn())).toHaveLength(1);
  await session.rewind(events.at(-1).id);
  expect(resultsOf(await session.turn())).toHaveLength(1);
  expect(outside.visits).toHaveLength(1);
});

test("an image and what was built on it come along, and the model can be replaced", async () => {
  await there.http("POST", "/drover/v1/images?name=small", readFileSync(rootfsArchive()));
  const origin = await there.sessionIn(
    { image: "small", setup_script: "echo $RANDOM$RANDOM >/etc/built" },
    steps(bash("touch a; cat /etc/built")),
  );
  const [built] = resultsOf(await origin.turn());
  const other = there.model.add(steps({}, {}, bash("head -1 /etc/os-release; cat /etc/built")));
  const session = await moved(origin, `?model=anthropic/${other.id}`);
  expect(session.report.added).toContainEqual(expect.stringMatching(/^img_/));
  expect(resultsOf(await session.turn())).toEqual([expect.stringContaining(`ID=drover-test\n${built}`)]);
});

test("a session gets the vaults and memory stores that its importer names, and a worker's stays a worker's", async () => {
  const owner = new Holder(here);
  const vault = await owner.post("/v1/vaults", { display_name: "v" });
  const store = await owner.post("/v1/memory_stores", { name: "notes" });
  await owner.post(`/v1/memory_stores/${store.id}/memories`, { path: "/a.md", content: "remembered" });
  const origin = await there.session(steps(bash("touch a"), { text: "ok" }, bash("cat /mnt/memory/notes/a.md")));
  await origin.turn();
  const session = await moved(origin, `?vault_ids[]=${vault.id}&memory_store_ids[]=${store.id}`);
  expect(session.report.session.vault_ids).toEqual([vault.id]);
  expect(resultsOf(await session.turn())).toEqual([expect.stringContaining("remembered")]);

  const theirs = new Holder(there);
  const worked = await theirs.session({
    agent: await theirs.agent(steps(bash("echo once"))),
    environment_id: await theirs.selfHosted(),
  });
  await theirs.post(`/v1/sessions/${worked.id}/events`, { events: [userMessage("go")] });
  await until(async () => (await theirs.get(`/v1/sessions/${worked.id}`)).status === "idle");
  const bundle = await exported(worked);
  expect((await importing(bundle, "?environment_id=env_starter")).body.error.message).toContain(
    "only one is self-hosted",
  );
  const { id } = (await importing(bundle)).body;
  expect((await owner.get(`/v1/environments/${worked.environment_id}/work`)).data).toMatchObject([{ data: { id } }]);
  const results = async () => resultsOf((await owner.get(`/v1/sessions/${id}/events`)).data);
  await until(async () => (await results()).length > 0);
  expect(await results()).toEqual([expect.stringContaining("moved to another server")]);
});

test("a bundle that is damaged or lies is refused with the reason, and nothing is kept", async () => {
  const origin = await there.sessionIn({}, steps(bash("echo precious >a; echo out >/mnt/session/outputs/o")));
  const events = await origin.turn();
  const good = await exported(origin);
  const pathIn = (files, folder) => [...files.keys()].findLast((path) => path.startsWith(folder));
  const { lying, rechained, planting } = forgeriesOf(good);
  const replying = (log) => log.find(({ fact }) => fact.type === "model.replied");

  const spec = { name: "other", role: "worker", agent: { type: "inline", name: "other", system: null, tools: "all" } };
  const mebibyte = Buffer.alloc(2 ** 20, 1);

  const cases = {
    // Either would keep the bundle's own owner, vaults and sandboxes in force.
    "makes a thread out of turn": rechained((log, add) =>
      add({ type: "thread.created", thread_id: log[0].thread, spec }),
    ),
    "ends the primary thread": rechained((_, add) => add({ type: "thread.archived", agent_name: "a" })),
    "has the id of an earlier one": rechained((log) => (log[2].id = log[1].id)),
    "spent.tokens.input_tokens": rechained((log) => (replying(log).fact.tokens.input_tokens = "many")),
    "exposure.marks[0]": rechained((log) => (log[0].fact.settings.dream = { marks: [{}] })),
    // A fork or a rewind would bring these back.
    "must begin with main": rechained((log, add) => {
      const { sandboxes } = log[0].fact.settings;
      add({ type: "session.updated", settings: { sandboxes: [...sandboxes, ...sandboxes] } });
      add({ type: "session.updated", settings: { sandboxes } });
    }),
    "must lie below /mnt/session/artifacts": rechained((log, add) => {
      const { sandboxes } = log[0].fact.settings;
      const artifacts = [{ path: "/mnt/session/skills/x", digest: digestOf("out\n") }];
      log.find(({ fact }) => fact.type === "tool.finished").fact.artifacts = artifacts;
      add({ type: "session.rewound", to: 1, sandboxes, event_id: log[0].id, layers: {}, remaining: [] });
    }),
    "does not look like a tar archive": Buffer.from("hello"),
    "is cut short": good.subarray(0, -2000),
    "is not as SHA256SUMS lists it": Buffer.from(good.toString("latin1").replace("precious\n", "precioux\n"), "latin1"),
    'of the kind "backup"': bundleOf(await filesOf(good), "backup"),
    "has no place": lying(({ files }) => files.set("keys.json", x)),
    "has another hash than its name says": lying(({ files }) => files.set(pathIn(files, "blobs/"), x)),
    "lacks segments/": lying(({ files }) => files.delete(pathIn(files, "segments/"))),
    "its chain breaks at entry 2": lying(({ log }) => (log[1].fact.note = "planted")),
    "log is cut short": lying(({ log }) => log.pop()),
    "entry 2 is none that": rechained((log) => (log[1].fact = { type: "user.flattered" })),
    "entry 3 is none that": rechained((log) => (log[2].fact = log[0].fact)),
    "lacks blobs/0000": rechained((log) => {
      log.find(({ fact }) => fact.type === "tool.finished").fact.artifacts = [
        { path: "/mnt/session/artifacts/x", digest: "0".repeat(64) },
      ];
    }),
    "is none that this version of Drover could have written": rechained((log) => {
      log.find(({ fact }) => fact.type === "tool.finished").fact.result.content = [{ type: "text" }];
    }),
    "dated in the future": rechained((log) => (log.at(-1).at += 1e9)),
    "does not end with the session at rest": rechained((log) => log.splice(4)),
    "cannot run here: model": rechained((log) => (log[0].fact.settings.agent.model.id = "nobody/none")),
    "agent is not valid: tools[0]": rechained((log) => (log[0].fact.settings.agent.tools = [customTool("no name")])),
    "there is no driver named teleport": lying(({ contents }) => (contents.environments[0].drover.driver = "teleport")),
    "must be relative": planting([["../../escaped", file]], ...withX),
    "lies in no folder": planting(throughLink, ...withX),
    "over the limit of 34359738368 bytes": planting(
      ["a", "b", "c"].map((name) => [
        name,
        { ...file, size: 2 ** 34, chunks: Array(2 ** 14).fill(digestOf(mebibyte)) },
      ]),
      [[digestOf(mebibyte), mebibyte.length]],
      [mebibyte],
    ),
    'has a link at "workspace"': planting([["workspace", { type: "link", mtime: 0, target: "elsewhere" }]]),
    'has a link at "mnt/memory/notes"': planting([
      ["mnt/memory/notes", { type: "link", mtime: 0, target: "elsewhere" }],
    ]),
    "is not made of the chunks that it names": planting([["a", { ...file, size: 2 }]], ...withX),
    [`the chunk ${digestOf(x)} has another hash`]: planting([["a", file]], withX[0], [Buffer.from("y")]),
  };
  const before = await holdingsOf(here);
  for (const [reason, bundle] of Object.entries(cases)) {
    const { status, body } = await importing(await bundle);
    expect.soft([status, body.error?.message]).toEqual([400, expect.stringContaining(reason)]);
  }
  const repeating = await lying(({ files, contents }) => {
    const large = Buffer.alloc(8 * 2 ** 20);
    files.set(`blobs/${digestOf(large)}`, large);
    contents.files = Array(9000).fill({ ...contents.files[0], output_path: null, digest: digestOf(large) });
  });
  expect((await importing(repeating)).status).toBe(413);
  const after = await holdingsOf(here);
  expect(after.catalog).toEqual(before.catalog);
  expect(before.blobs.flat()).toEqual(expect.arrayContaining(after.blobs.flat()));
  expect((await importing(gzipSync(good))).status).toBe(200);

  const { id } = (await importing(await planting(throughLink, ...withX, { isPast: true }))).body;
  const rewinding = new Holder(here).tries("POST", `/drover/v1/sessions/${id}/rewind`, { event_id: events.at(-1).id });
  expect(await rewinding).toMatch(/^400 .* lies in no folder/);
});

test("a call that waits is the one that the approver is shown, and must pass this installation's interceptors", async () => {
  const origin = await there.session(steps({ calls: [bash("echo fine"), bash("echo [redacted:github_token]")] }), {
    agent: { tools: [asking("bash")] },
  });
  const { stop_reason } = (await origin.turn()).at(-1);
  const good = await exported(origin);
  const { rechained } = forgeriesOf(good);
  const replyIn = (log) => log.find(({ fact }) => fact.type === "model.replied");
  const cases = {
    expiresAt: rechained((log, add) => {
      const { agent } = structuredClone(log[0].fact.settings);
      log[0].fact.settings.agent.tools[0].configs[0].drover = { rules: { approval_seconds: 1e13 } };
      add({ type: "session.updated", settings: { agent } });
    }),
    "is not the call that its id names": rechained((log) => {
      const [first, second] = replyIn(log).fact.parts;
      second.id = first.id;
    }),
  };
  for (const [reason, bundle] of Object.entries(cases))
    expect.soft((await importing(await bundle)).body.error?.message).toEqual(expect.stringContaining(reason));
  expect.soft((await here.http("GET", "/drover/v1/approvals")).status).toBe(200);

  const strict = await newTenant(here, "strict");
  await strict.post("/drover/v1/policy", { mandatory_interceptors: ["secrets"] });
  const { id } = await strict.post("/drover/v1/session_imports", good);
  const { data } = await strict.get(`/drover/v1/approvals?session_id=${id}`);
  expect(data.map((each) => each.id)).toEqual(stop_reason.event_ids.slice(0, 1));
});

test("a bundle adds no agent that would be refused, or whose id another tenant has", async () => {
  const good = await exported(await there.session(steps()));
  const tenant = await newTenant(there, "neighbour");
  expect.soft(await tenant.post("/drover/v1/session_imports", good)).toMatchObject({
    left_out: [expect.stringContaining("in use on this server")],
  });
  const unsound = await forgeriesOf(good).lying(({ contents }) => (contents.agents[0].drover.harness = "none"));
  expect((await importing(unsound)).body.left_out).toEqual([expect.stringContaining("no harness named none")]);
});

test("what a crash leaves of an import is collected, and what was imported whole stays", async () => {
  const origin = await there.session(steps(bash("echo out >/mnt/session/outputs/o")));
  await origin.turn();
  const good = await exported(origin);
  const long = await forgeriesOf(good).lying(({ contents }) => {
    contents.files = Array(50_000).fill({ ...contents.files[0], output_path: null });
  });
  const { id } = (await importing(good)).body;
  const folders = () => here.server.stored.blobs("sessions");
  const before = await folders();
  const cutOff = importing(long).catch(() => {});
  await until(async () => (await folders()).length > before.length);
  await here.server.stop("SIGKILL");
  await cutOff;
  await here.server.stored.query("update staged_folders set due_at = 0");
  await here.server.start();
  await until(async () => (await folders()).length === before.length);
  expect(await folders()).toEqual(before);
  expect(before).toContain(id);
});

test("a running session is not exported, and a key imports only what it could have made", async () => {
  const { promise, resolve } = Promise.withResolvers();
  const origin = await there.sessionIn({}, () => promise);
  const turn = origin.turn();
  await until(() => origin.requests.length > 0);
  expect(await new Holder(there).tries("GET", `/drover/v1/sessions/${origin.id}/export`)).toMatch(
    /^400 Cannot export while/,
  );
  resolve({ text: "done" });
  await turn;

  const bundle = await exported(origin);
  const tries = async (query, ...scopes) =>
    (await new Holder(here).issue({ scopes: ["sessions:write", ...scopes] })).tries(
      "POST",
      `/drover/v1/session_imports${query}`,
      bundle,
    );
  expect(await tries("")).toMatch(/^403 .* agents:write/);
  expect(await tries("", "agents:write")).toMatch(/^403 .* environments:write/);
  expect(await tries("?vault_ids[]=vlt_a", "agents:write")).toMatch(/^403 .* vaults:use/);
  expect(await tries("?environment_id=env_starter", "agents:write")).toBe("200");
});

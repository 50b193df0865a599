import { createServer } from "node:http";
import { strToU8, zipSync } from "fflate";
import { expect, test } from "vitest";
import { drover } from "../cli/support.ts";
import { Holder, newTenant, skillForm } from "../identity/support.ts";
import { onLoopback } from "../support/network.ts";
import { customTool, resultsOf, sharedRig, TestSession, toolset } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";

const [there, here] = [sharedRig(), sharedRig()];
const [theirs, ours] = [new Holder(there), new Holder(here)];

async function imported(url: string, key: string, ...flags: string[]) {
  const { code, stdout, output } = await drover(here, ["import", "--from-api", url, "--json", ...flags], {
    env: { DROVER_SOURCE_KEY: key },
  });
  expect(stdout, output).not.toBe("");
  const report = JSON.parse(stdout);
  const byId: Json = Object.fromEntries(report.data.map((each: Json) => [each.id ?? each.type, each]));
  return { ...report, code, byId, outcomes: new Set(report.data.map(({ outcome }: Json) => outcome)) };
}

test("all four kinds come from another Drover as they were, and a second run adds only what is new", async () => {
  const model = `anthropic/${here.model.add(steps(bash("cat /mnt/session/skills/*/SKILL.md /mnt/memory/*/n7.md"))).id}`;
  const skill = await theirs.post("/v1/skills", skillForm("Fold once."));
  await theirs.post(`/v1/skills/${skill.id}/versions`, skillForm("Fold twice."));
  const networking = { type: "limited", allowed_hosts: ["example.test"] };
  const environment = await theirs.post("/v1/environments", { name: "e", config: { type: "cloud", networking } });
  const store = await theirs.post("/v1/memory_stores", { name: "notes" });
  const memories = `/v1/memory_stores/${store.id}/memories`;
  const written: Json[] = [];
  for (let n = 0; n < 23; n++) written.push(await theirs.post(memories, { path: `/n${n}.md`, content: `note ${n}` }));

  // The lead is the older of the two, and yet must come after its member.
  const lead = await theirs.post("/v1/agents", { name: "lead", model, tools: [customTool("look")] });
  const skills = [{ type: "custom", skill_id: skill.id, version: skill.latest_version_id }];
  const configs = [{ name: "web_fetch", allowed_domains: ["example.test"] }];
  const member = await theirs.post("/v1/agents", { name: "member", model, skills, tools: [{ ...toolset, configs }] });
  const agents = [member.id, { type: "self" }];
  await theirs.post(`/v1/agents/${lead.id}`, { multiagent: { type: "coordinator", agents } });
  const old = await theirs.post("/v1/agents", { name: "old", model });
  await theirs.post(`/v1/agents/${old.id}/archive`);
  const run = (...flags: string[]) => imported(there.server.url, theirs.secret, ...flags);

  const rehearsed = await run("--dry-run");
  expect(await ours.ids("/v1/agents")).toEqual(["agent_starter"]);
  expect([await ours.ids("/v1/skills"), await ours.ids("/v1/memory_stores")]).toEqual([[], []]);
  const first = await run();
  expect(first.data).toEqual(rehearsed.data);
  expect(first).toMatchObject({ code: 0, outcomes: new Set(["added", "unchanged"]) });

  for (const path of [
    ...[lead, member, old].map(({ id }) => `/v1/agents/${id}/versions`),
    `/v1/environments/${environment.id}`,
    `/v1/skills/${skill.id}`,
    `/v1/skills/${skill.id}/versions`,
    `/v1/memory_stores/${store.id}`,
  ])
    expect(await ours.get(path)).toEqual(await theirs.get(path));
  expect(await ours.ids(`${memories}?limit=100`)).toEqual(await theirs.ids(`${memories}?limit=100`));
  const resources = [{ type: "memory_store", memory_store_id: store.id }];
  const session = await ours.session({ agent: member.id, environment_id: environment.id, resources });
  expect(resultsOf(await new TestSession(here, session, []).turn())[0]).toMatch(/Fold once\.\nnote 7$/);

  await theirs.post(`/v1/agents/${lead.id}`, { system: "Third.", drover: { publish: true } });
  await theirs.post(`/v1/agents/${member.id}`, { system: "Theirs." });
  await ours.post(`/v1/agents/${member.id}`, { system: "Ours." });
  await ours.post(`/v1/environments/${environment.id}`, { name: "ours" });
  await theirs.post(memories, { path: "/new.md", content: "new" });
  await ours.post(`${memories}/${written[0].id}`, { content: "ours" });
  await ours.ok("DELETE", `${memories}/${written[1].id}`);
  expect((await run()).byId).toMatchObject({
    [lead.id]: { outcome: "extended", left_out: [expect.stringContaining("drover.publish")] },
    [member.id]: { outcome: "differs" },
    [old.id]: { outcome: "unchanged" },
    [environment.id]: { outcome: "differs" },
    [skill.id]: { outcome: "unchanged" },
    [store.id]: {
      outcome: "extended",
      left_out: [expect.stringMatching(/n0.* differs/), expect.stringMatching(/n1.* deleted/)],
    },
  });
  expect(await ours.get(`/v1/agents/${lead.id}`)).toMatchObject({ version: 3, system: "Third.", drover: {} });
  expect((await ours.get("/drover/v1/cards")).data).toEqual([]);
  expect((await ours.get(`/v1/agents/${member.id}`)).system).toBe("Ours.");
  expect((await ours.get(`${memories}/${written[0].id}`)).content).toBe("ours");
});

const key = "made-up-source-key";
const times = { created_at: "2026-01-01T00:00:00Z", updated_at: "2026-01-02T00:00:00+01:00", archived_at: null };
const agentOf = (id: string, more = {}) => ({
  type: "agent",
  id,
  version: 1,
  name: id,
  model: { id: "anthropic/m" },
  ...times,
  ...more,
});

/** A server that answers each path with a listing, bytes, or whatever a function does. */
async function mock(answers: Json) {
  const seen: Json[] = [];
  const listening = await onLoopback(
    createServer((request, response) => {
      const { pathname } = new URL(request.url ?? "", "http://mock.test");
      seen.push({ method: request.method, pathname, key: request.headers["x-api-key"] });
      const answer = answers[pathname];
      if (typeof answer === "function") return answer(response);
      if (answer instanceof Uint8Array) return response.end(answer);
      const isVersions = /^\/v1\/agents\/\w+\/versions$/.test(pathname);
      response.writeHead(answer || isVersions ? 200 : 404).end(JSON.stringify({ data: answer ?? [], next_page: null }));
    }),
  );
  return { ...listening, seen, url: `http://127.0.0.1:${listening.port}` };
}

test("the dry run lists what Drover lacks, and the real one brings the rest", async () => {
  const manifest = strToU8("---\nname: good\ndescription: Good.\n---\nText.\n");
  const version = { id: "skill_version_1", version: "1759178010641129", name: "good", ...times };
  const custom = (skill_id: string) => ({ type: "custom", skill_id, version: version.version });
  let refusals = 0;
  using source = await mock({
    "/v1/environments": [
      { id: "env_apt", name: "apt", config: { type: "cloud", packages: { apt: ["jq"] } }, ...times },
      { id: "env_personal", name: "personal", config: { type: "cloud" }, scope: "account", ...times },
      { id: "env_plain", name: "plain", config: { type: "cloud" }, region: "mars", ...times },
      { id: "../up", name: "path", ...times },
    ],
    "/v1/skills": ["skill_good", "skill_bad"].map((id) => ({ id, display_title: id })),
    "/v1/skills/skill_good/versions": [version],
    "/v1/skills/skill_bad/versions": [version],
    [`/v1/skills/skill_good/versions/${version.version}/content`]: zipSync({ "good/SKILL.md": manifest }),
    [`/v1/skills/skill_bad/versions/${version.version}/content`]: strToU8("no archive"),
    "/v1/memory_stores": (response: Json) =>
      refusals++ === 0
        ? response.writeHead(429, { "retry-after": "0" }).end()
        : response.end(JSON.stringify({ data: [{ id: "memstore_a", name: "a", ...times }] })),
    "/v1/memory_stores/memstore_a/memories": [
      { id: "mem_1", path: "/a.md", content: "a" },
      { id: "mem_2", path: "/../b.md", content: "b" },
    ],
    "/v1/agents": [
      agentOf("agent_office", {
        version: 3,
        tools: [toolset, { type: "browser_20270101" }],
        skills: [{ type: "anthropic", skill_id: "xlsx", version: "1" }, custom("skill_good")],
      }),
      agentOf("agent_role", { execution_identity: { type: "aws_role", role_arn: "made-up" } }),
      agentOf("agent_lead", {
        multiagent: { type: "coordinator", agents: [{ type: "agent", id: "agent_role", version: 1 }] },
      }),
      agentOf("agent_needy", { skills: [custom("skill_bad")] }),
      agentOf("agent_modelless", { model: { id: "nowhere-1" } }),
      agentOf("bash"),
    ],
    "/v1/agents/agent_office/versions": [
      agentOf("agent_office", { version: 2, model: { id: "nowhere-1" } }),
      agentOf("agent_office"),
    ],
    "/v1/vaults": [{ id: "vlt_1" }],
  });
  const behind = (reason: RegExp) => ({ outcome: "left_behind", left_out: [expect.stringMatching(reason)] });
  const added = (...parts: RegExp[]) => ({
    outcome: "added",
    left_out: parts.map((part) => expect.stringMatching(part)),
  });

  const rehearsed = await imported(source.url, key, "--dry-run");
  expect(rehearsed).toMatchObject({ code: 1, not_copied: [{ type: "vaults" }] });
  expect(rehearsed.byId).toMatchObject({
    env_apt: behind(/apt: needs drover.image/),
    env_personal: behind(/no personal accounts/),
    env_plain: added(/field region/),
    "../up": behind(/is not an id/),
    skill_good: added(),
    skill_bad: behind(/zip|archive/),
    memstore_a: added(/b\.md: path/),
    agent_office: added(/tool "browser_20270101"/, /built-in skill "xlsx"/, /version 2: model/),
    agent_role: behind(/aws_role/),
    agent_lead: behind(/no agent "agent_role"/),
    agent_needy: behind(/skill_bad/),
    agent_modelless: behind(/^model/),
    bash: behind(/must begin with agent_/),
  });
  expect(await ours.tries("GET", "/v1/agents/agent_office")).toMatch(/^404/);

  expect((await imported(source.url, key)).data).toEqual(rehearsed.data);
  const { data: versions } = await ours.get("/v1/agents/agent_office/versions");
  expect(versions).toMatchObject([{ version: 3, skills: [{ version: "skill_version_1" }] }, { version: 1 }]);
  expect(new Set(source.seen.map((request) => `${request.method} ${request.key}`))).toEqual(new Set([`GET ${key}`]));

  const args = ["import", "--from-api", source.url, "--model", "anthropic/m"];
  const { stdout } = await drover(here, args, { env: { DROVER_SOURCE_KEY: key } });
  expect(stdout).toMatch(/^agent agent_modelless \(agent_modelless\): added$/m);
  expect(stdout).toMatch(/^agent agent_office .*: extended\n {2}without the tool/m);
  expect(stdout).toMatch(/^agent agent_role .*: cannot come along: execution_identity/m);
});

test("a source that misbehaves is named with the reason, and its key goes nowhere else", async () => {
  using elsewhere = await mock({});
  using source = await mock({
    "/v1/environments": (response: Json) => response.end(JSON.stringify({ data: [], next_page: "again" })),
    "/v1/skills": (response: Json) => response.writeHead(307, { location: `${elsewhere.url}/v1/skills` }).end(),
    "/v1/memory_stores": (response: Json) =>
      response.writeHead(403).end(JSON.stringify({ error: { message: `Not ${key}` } })),
    "/v1/agents": [],
  });
  expect((await imported(source.url, key)).data.map(({ left_out }: Json) => left_out[0])).toEqual([
    "the source's listing does not end",
    "the source redirects (307), which is not followed",
    "the source answered 403: Not [redacted]",
  ]);
  expect(elsewhere.seen).toEqual([]);

  const failure = async (args: string[], env = {}) => {
    const { code, output } = await drover(here, ["import", ...args], { env });
    return `${code} ${output}`;
  };
  expect(await failure(["--from-api", source.url], { ANTHROPIC_API_KEY: key })).toMatch(/^1 Set DROVER_SOURCE_KEY/);
  expect(await failure(["--from-api", there.server.url], { DROVER_SOURCE_KEY: key })).toMatch(/^1 .* refuses the key/);
  expect(await failure(["--from-api", elsewhere.url], { DROVER_SOURCE_KEY: key })).toMatch(
    /^1 Nothing could be listed/,
  );
  expect(await failure(["file.tar", "--from-api", source.url])).toMatch(/^2 .*either a file/);
});

test("marks come with a memory, and a tenant cannot take the id of another's agent", async () => {
  const memory = { id: "mem_marked", path: "/a.md", content: "a" };
  using source = await mock({
    "/v1/memory_stores": [{ id: "memstore_marked", name: "m", drover: { end_user: "ann" }, ...times }],
    "/v1/memory_stores/memstore_marked/memories": [memory],
    "/v1/memory_stores/memstore_marked/memory_versions": [{ memory_id: memory.id, drover: { marks: ["host:a.test"] } }],
  });
  await imported(source.url, key);
  expect((await ours.get("/v1/memory_stores/memstore_marked")).drover.end_user).toBe("ann");
  const { data } = await ours.get("/v1/memory_stores/memstore_marked/memory_versions");
  expect(data).toMatchObject([{ memory_id: memory.id, drover: { marks: ["host:a.test"] } }]);

  const { created_at, updated_at, archived_at } = times;
  const versions = [{ version: 1, updated_at, definition: { name: "twin", model: "anthropic/m" } }];
  const body = { id: await ours.agent(steps()), created_at, archived_at, versions };
  const tenant = await newTenant(here, "other");
  expect(await tenant.tries("POST", "/drover/v1/imports/agents", body)).toMatch(/^400 id: is in use/);
  expect(await new Holder(here, {}, "other").tries("POST", "/drover/v1/imports/agents", body)).toBe("200");
});

import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readDeclarations } from "../../src/cli/declarations.ts";
import { scratchFolder } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { drover } from "./support.ts";

const rig = sharedRig();

function folderOf(files: Record<string, string | Buffer>): string {
  const folder = scratchFolder();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

const apply = (files, ...args) => drover(rig, ["apply", "-f", ".", ...args], { cwd: folderOf(files) });
const named = async (kind, name) =>
  (await rig.http("GET", `/v1/${kind}`)).body.data.filter((each) => each.name === name);
const agent = (name) => `type: agent\nname: ${name}\nmodel: anthropic/x\n`;

const full = `type: agent
name: Reviewer
model: { id: anthropic/x, effort: low }
system: Be brief.
metadata: { team: web }
tools:
  - type: agent_toolset_20260401
  - { type: custom, name: pick, description: Pick., input_schema: { type: object, properties: { a: { default: null } } } }
drover: { ask_user: true }
---
type: environment
name: Reviewer
config: { type: cloud, networking: { type: limited, allowed_hosts: [example.com] } }
drover: { pool_max: 0 }
---
`;

test("a second run changes nothing, a dry run shows the difference, and a removed field gets its default", async () => {
  const files = {
    "a/both.yml": full,
    "more.json": '[{"type": "environment", "name": "Plain"}]',
    "drover.yaml": "{}",
    "README.md": "#",
  };
  expect((await apply(files)).stdout).toMatch(
    /^agent Reviewer: created \(agent_\w+, version 1\)\nenvironment Reviewer: created .*\nenvironment Plain: created .*\n$/,
  );
  const stored = () => Promise.all([named("agents", "Reviewer"), named("environments", "Reviewer")]);
  const first = await stored();
  expect(first[0][0].tools[1].input_schema.properties).toEqual({ a: { default: null } });

  const bare = `${agent("Reviewer")}---\ntype: environment\nname: Reviewer\n`;
  const [again, dry] = await Promise.all([apply(files, "--json"), apply({ "a.yaml": bare }, "--dry-run")]);
  expect(JSON.parse(again.stdout).map(({ outcome }) => outcome)).toEqual(["unchanged", "unchanged", "unchanged"]);
  expect(dry.stdout).toMatch(
    /would be updated \(agent_\w+, version 2\)\n[^]*\n-system: Be brief\.\n[^]*\n\+ {4}type: unrestricted\n/,
  );
  expect(await stored()).toEqual(first);

  expect((await drover(rig, ["apply", "-f", "-"], { input: bare })).code).toBe(0);
  const [[reviewer], [environment]] = await stored();
  const { id } = first[0][0];
  expect(reviewer).toMatchObject({ id, version: 2, system: null, tools: [] });
  expect([reviewer.model.effort, reviewer.metadata, reviewer.drover]).toEqual([undefined, {}, {}]);
  expect([environment.id, environment.config.networking, environment.drover]).toEqual([
    first[1][0].id,
    { type: "unrestricted" },
    {},
  ]);
  expect((await rig.http("GET", `/drover/v1/audit?agent_id=${id}`)).body.data).toHaveLength(2);
});

test("a mistake in any file changes nothing, and the server's complaint names the line too", async () => {
  const good = { "a.yaml": agent("Good") };
  const twice = "tools:\n  - type: agent_toolset_20260401\n    configs: [{ name: bash }, { name: bash }]\n";
  const results = await Promise.all([
    apply({ ...good, "b.yaml": `${agent("B")}---\n${agent("C")}${twice}` }),
    apply(
      { ...good, "b.json": '[\n{"type": "environment", "name": "E",\n"drover": {"image": "absent"}}]' },
      "--dry-run",
    ),
    apply({ ...good, "b.yaml": `${agent("B")}sytem: x\n`, "c.yaml": agent("Good") }),
  ]);
  expect(results.map(({ code, output }) => [code, output])).toEqual([
    [1, 'b.yaml, line 10: tools.0.configs: the tool name "bash" is used twice\n'],
    [1, expect.stringMatching(/^b\.json, line 3: drover\.image: there is no image "absent"/)],
    [
      1,
      "b.yaml, line 4: sytem: is not a known key. Did you mean system?\nc.yaml, line 2: name: is also declared in a.yaml, line 2\n",
    ],
  ]);
  expect(await named("agents", "Good")).toEqual([]);
});

test("an id says which of two with one name is meant, and a key needs the scope of each type", async () => {
  const twin = () => rig.client.beta.agents.create({ name: "Twin", model: "anthropic/x" });
  const [one, other] = [await twin(), await twin()];
  const post = (resources, headers = {}) => rig.http("POST", "/drover/v1/apply", { resources }, headers);
  const declared = { type: "agent", name: "Twin", model: "anthropic/x" };
  expect((await post([declared])).body.error.message).toMatch(/^resources\[0\]\.name: several agents have it/);
  expect((await post([{ ...declared, id: other.id, name: "Renamed" }])).body.data).toMatchObject([
    { after: { id: other.id, version: 2 } },
  ]);
  expect((await post([declared, { ...declared, id: one.id }])).body.error.message).toMatch(
    /^resources\[1\].*declared twice/,
  );

  const { secret } = (await rig.http("POST", "/drover/v1/keys", { name: "ci", scopes: ["agents:write"] })).body;
  expect((await post([declared], { "x-api-key": secret })).status).toBe(200);
  expect((await post([declared, { type: "environment", name: "E" }], { "x-api-key": secret })).status).toBe(403);
  await rig.http("POST", "/drover/v1/tenants", { id: "other" });
  const elsewhere = await post([{ ...declared, id: one.id }], { "anthropic-workspace-id": "other" });
  expect(elsewhere.body.error.message).toContain("no agent has it");
});

const read = async (content) =>
  (await readDeclarations([folderOf({ "a.yaml": content })])).map(({ resource }) => resource);
const clean = `${agent("A")}system: |\n  One.\n  Two.\n`;
const resource = { type: "agent", name: "A", model: "anthropic/x", system: "One.\nTwo.\n" };

test("names are found on every page of a tenant's agents, and an unsound agent is refused by its place", async () => {
  const post = (resources) => rig.http("POST", "/drover/v1/apply", { resources });
  const many = Array.from({ length: 101 }, (_, index) => ({ type: "agent", name: `n${index}`, model: "anthropic/x" }));
  const tool = { type: "custom", name: "odd", description: "odd", input_schema: { type: "object", $ref: "#/none" } };
  const { body } = await post(many.with(100, { ...many[100], tools: [tool] }));
  expect(body.error.message).toMatch(/^resources\[100\]\.tools: the input_schema of odd cannot be used/);
  for (const expected of ["created", "unchanged"])
    expect((await post(many)).body.data.map(({ outcome }) => outcome)).toEqual(many.map(() => expected));
});

test.each([
  ["a BOM and CRLF", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
  ["CR alone", clean.replaceAll("\n", "\r")],
  ["empty documents and a section that is commented out", `---\n# mine\n---\n${clean}tools:\n  # - x\n...\n`],
  ["JSON with tabs", JSON.stringify(resource, null, "\t")],
  ["a list in JSON with a BOM", `\ufeff${JSON.stringify([resource])}`],
])("a file with %s reads as the clean one", async (_, content) => {
  expect(await read(content)).toEqual([resource]);
});

test.each([
  [clean.replace("type: agent\n", ""), 'line 1: type: must be "agent" or "environment"'],
  [
    `${clean}metadata:\n  release: 1.10\n`,
    'line 8: metadata.release: expected string, received number. Put it in quotes: "1.10"',
  ],
  [
    `${clean}drover: { ask_user: yes }\n`,
    "line 7: drover.ask_user: expected boolean, received string. Write true or false",
  ],
  [
    `${clean}tools:\n  - type: agent_toolset_20260401\n    config: []\n`,
    "line 9: tools.0.config: is not a known key. Did you mean configs?",
  ],
  [`${clean}description: *important*\n`, "line 7: *important* refers to no anchor"],
  [`${clean}metadata: &a { b: *a }\n`, "line 7: *a refers to a value that holds it"],
  [`${clean}description: !include a.md\n`, "line 7: Unresolved tag: !include"],
  [`\`\`\`yaml\n${clean}\`\`\`\n`, "line 1: ``` is Markdown"],
  [`// mine\n${JSON.stringify(resource, null, 2)}`, "line 1: this is no comment"],
  [clean.replace("name: ", "name:\u00a0"), "line 2: a no-break"],
  ["# nothing\n", "a.yaml: it declares no agent"],
  [Buffer.from(`\ufeff${clean}`, "utf16le"), "not UTF-8"],
  [Buffer.alloc(5 * 2 ** 20, "#"), "larger than 4 MiB"],
])("mistake %# is named with its line", async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});

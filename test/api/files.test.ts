import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import Current from "@anthropic-ai/sdk";
import Older from "anthropic-sdk-0";
import { unzipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { hardLink, link, file as member, tarOf, zipOf } from "../support/archives.ts";
import { png } from "../support/images.ts";
import { until } from "../support/processes.ts";
import { customTool, ofType, providerKey, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const file = (name, content) => new File([content], name);
const bytesOf = async (response) => Buffer.from(await (await response).arrayBuffer());
const manifest = (description = "Counts cattle.", name = "count-herd") =>
  `---\nname: ${name}\ndescription: ${description}\n---\nRun count.sh.\n`;
const upload = (name, content) => rig.client.beta.files.upload({ file: file(name, content) });
const newSkill = (...files) => rig.client.beta.skills.create({ files });
const zipped = (...members) => [["h.zip", zipOf(member("h/SKILL.md", manifest()), ...members)]];
const named = (type, { id }) => ({ type, source: { type: "file", file_id: id } });
const blobs = (...path) => rig.server.stored.blobs(...path);

describe.each([
  ["current", Current, { display_name: "count-herd", source: { type: "custom" } }],
  ["older", Older, { display_title: "count-herd", source: "custom" }],
])("with the %s SDK", (_, Sdk, shape) => {
  const api = () => new Sdk({ baseURL: rig.server.url, apiKey }).beta;

  test("files are uploaded, listed, downloaded and deleted", async () => {
    const content = randomBytes(100_000);
    const made = [];
    for (const name of ["a.csv", "b", "日本 'c'.png"])
      made.push(await api().files.upload({ file: file(name, content) }));
    expect(made).toMatchObject([
      { filename: "a.csv", mime_type: "text/csv", size_bytes: 100_000 },
      {},
      { filename: "日本 'c'.png" },
    ]);
    expect((await Array.fromAsync(api().files.list({ limit: 2 }))).map(({ id }) => id).toSorted()).toEqual(
      made.map(({ id }) => id).toSorted(),
    );
    expect(await api().files.retrieveMetadata(made[0].id)).toEqual(made[0]);
    expect((await bytesOf(api().files.download(made[2].id))).equals(content)).toBe(true);
    for (const { id } of made) expect(await api().files.delete(id)).toEqual({ type: "file_deleted", id });
    expect(await blobs("files")).toEqual([]);
  });

  test("skills have versions", async () => {
    const skill = await api().skills.create({
      files: [file("herd/SKILL.md", manifest()), file("herd/bin/count.sh", "1")],
    });
    expect(skill).toMatchObject(shape);
    const second = await api().skills.versions.create(skill.id, {
      files: [file("herd/SKILL.md", manifest("Counts better."))],
    });
    const versions = await Array.fromAsync(api().skills.versions.list(skill.id, { limit: 1 }));
    expect(versions.map(({ description }) => description)).toEqual(["Counts better.", "Counts cattle."]);
    const of = { skill_id: skill.id };
    expect(await api().skills.versions.retrieve("latest", of)).toEqual(second);
    expect(Object.keys(unzipSync(await bytesOf(api().skills.versions.download(versions[1].id, of))))).toEqual([
      "count-herd/SKILL.md",
      "count-herd/bin/count.sh",
    ]);
    await expect(
      api().skills.versions.create(skill.id, { files: [file("x/SKILL.md", manifest("d", "other"))] }),
    ).rejects.toThrow(/cannot become other/);
    await api().skills.versions.delete(second.id, of);
    await expect(api().skills.versions.delete("latest", of)).rejects.toThrow(/at least one version/);
    await api().skills.delete(skill.id);
    expect([(await api().skills.list()).data, (await blobs("skills")).includes(skill.id)]).toEqual([[], false]);
  });
});

test("files are mounted read-only, and can be added and removed later", async () => {
  const [a, b] = [await upload("a.txt", "first"), await upload("b.txt", "second")];
  const look = bash("cd /mnt/session/uploads; grep -r '' . | sort; touch new");
  const session = await rig.session(steps(look, { text: "ok" }, look), {
    session: { resources: [{ type: "file", file_id: a.id }] },
  });
  await rig.client.beta.files.delete(a.id);
  expect(resultsOf(await session.turn())[0]).toMatch(new RegExp(`^./${a.id}:first\n.*Read-only`));

  const { resources } = rig.client.beta.sessions;
  const add = (mount_path) => resources.add(session.id, { type: "file", file_id: b.id, mount_path });
  const added = await add("/data/b.txt");
  for (const path of ["/data", "../x", "a//b"]) await expect(add(path)).rejects.toThrow(/mount_path/);
  const [first] = (await session.retrieve()).resources;
  await resources.delete(first.id, { session_id: session.id });
  expect([
    (await resources.list(session.id)).data,
    await resources.retrieve(added.id, { session_id: session.id }),
  ]).toEqual([[added], added]);
  expect(resultsOf(await session.turn())[0]).toMatch(/^\.\/data\/b\.txt:second\ntouch/);
});

test("a session that is refused leaves no copy behind", async () => {
  const { id } = await upload("a.txt", "canary");
  await rig.session(steps(), { session: { resources: [{ type: "file", file_id: id }] } });
  const before = await blobs("sessions");
  await expect(
    rig.session(steps(), { session: { resources: [id, "file_absent"].map((file_id) => ({ type: "file", file_id })) } }),
  ).rejects.toThrow(/file_absent/);
  expect(await blobs("sessions")).toEqual(before);
});

test("what the agent puts in its outputs can be downloaded, outlasts the sandbox and goes with the session", async () => {
  const inOutputs = (command) => bash(`cd /mnt/session/outputs; ${command}`);
  const script = steps(
    inOutputs(String.raw`mkdir d; printf 'a\0' > d/chart.png; echo old > r.md; touch gone; ln -s /etc/passwd link`),
    { text: "ok" },
    inOutputs("echo new > r.md; rm gone"),
  );
  const session = await rig.session(script);
  const outputs = async () =>
    (await Array.fromAsync(rig.client.beta.files.list({ scope_id: session.id }))).toSorted((x, y) =>
      x.filename.localeCompare(y.filename),
    );
  expect(resultsOf(await session.turn())[0]).toMatch(/link cannot be offered for download/);
  const [chart] = await outputs();
  await rig.server.restart("SIGTERM");
  expect(resultsOf(await session.turn())).toEqual(["(no output)"]);
  await rig.client.beta.sessions.archive(session.id);

  const after = await outputs();
  expect(after).toMatchObject([{ ...chart, filename: "d/chart.png", mime_type: "image/png" }, { filename: "r.md" }]);
  expect(
    await Promise.all(after.map(async ({ id }) => (await bytesOf(rig.client.beta.files.download(id))).toString())),
  ).toEqual(["a\0", "new\n"]);
  await rig.client.beta.sessions.delete(session.id);
  expect(await outputs()).toEqual([]);
  await until(async () => !(await blobs("sessions")).includes(session.id));
});

test("a skill loads in stages, and a session keeps the version that it began with", async () => {
  const skill = await newSkill(file("h/SKILL.md", manifest()), file("h/count.sh", "#!/bin/sh\necho 42"));
  const script = steps(
    { name: "read", input: { file_path: "/mnt/session/skills/count-herd/SKILL.md" } },
    bash("/mnt/session/skills/count-herd/count.sh"),
  );
  const agent = { skills: [{ type: "custom", skill_id: skill.id }] };
  const session = await rig.session(script, { agent });
  await expect(rig.session(steps(), { agent: { ...agent, tools: [] } })).rejects.toThrow(/neither bash nor read/);
  await rig.client.beta.skills.delete(skill.id);

  expect(resultsOf(await session.turn())).toEqual([manifest(), "42\n"]);
  expect(session.requests[0].system).toContain("/mnt/session/skills/count-herd/SKILL.md: Counts cattle.");
  expect(session.requests[0].text).not.toContain("Run count.sh");
  await expect(rig.session(steps(), { agent })).rejects.toThrow(/No skill has the id/);
});

test.each([
  ["a BOM and CRLF", `\ufeff${manifest().replaceAll("\n", "\r\n")}`, "Counts cattle."],
  ["a colon in its description", manifest("Use when: counting"), "Use when: counting"],
  ["a folded description", manifest(">\n  Counts\n  cattle."), "Counts cattle."],
  ["a hash and a wrapped line", manifest("[beta] Fixes #3 and\n  more: quickly"), "[beta] Fixes #3 and more: quickly"],
  ["quotes and a comment", manifest(`"Say \\"moo\\"" # a comment`), 'Say "moo"'],
  ["a blank first line and bare CRs", `\n${manifest()}`.replaceAll("\n", "\r"), "Counts cattle."],
  ["prose in other fields", manifest("d\nargument-hint: [a] [b]\ntools:\n- Read\nwhen: If: asked"), "d"],
  ["no name but its folder's", "---\ndescription: d\n---", "d"],
])("a SKILL.md with %s loads", async (_, text, description) => {
  const { id } = await newSkill(file("count-herd/SKILL.md", text));
  expect(await rig.client.beta.skills.versions.retrieve("latest", { skill_id: id })).toMatchObject({
    name: "count-herd",
    description,
  });
});

test.each([
  [[["h/SKILL.md", "# No front matter"]], /line 1: must begin/],
  [[["h/SKILL.md", manifest("d", "Bad Name")]], /line 2: name: /],
  [[["h/SKILL.md", "---\nname: a\nname: b\n---"]], /line 3: Map keys/],
  [
    [
      ["h/SKILL.md", manifest()],
      ["h/../x", ""],
    ],
    /must be relative/,
  ],
  [
    [
      ["h/SKILL.md", manifest()],
      ["/etc/x", ""],
    ],
    /must be relative/,
  ],
  [
    [
      ["h/SKILL.md", manifest()],
      ["h/a", ""],
      ["h/a/b", ""],
    ],
    /as a folder too/,
  ],
  [
    [
      ["h/SKILL.md", manifest()],
      ["other/x", ""],
    ],
    /in one folder/,
  ],
  [[["h/SKILL.md", `\n${manifest('"quoted" and not')}`]], /line 4: /],
  [[["h/SKILL.md", Buffer.from(manifest("café"), "latin1")]], /line 3: is not UTF-8/],
  [[["h/SKILL.md", Buffer.from(`\ufeff${manifest()}`, "utf16le")]], /line 1: is not UTF-8/],
  [[["h.zip", ""]], /zip is damaged/],
  [zipped(member("h/../x")), /h\/..\/x.* in its path/],
  [zipped(link("h/l", "/etc/passwd")), /h\/l.* is a link that leads out/],
  [zipped(link("h/l", "..")), /h\/l.* is a link, and not to a file/],
  [[["h.tgz", gzipSync(tarOf(member("h/big", Buffer.alloc(33 * 2 ** 20))))]], /^413 .*h\/big.* bytes unpacked/],
  [zipped(member("h/a", Buffer.alloc(2 ** 20)), ...Array.from({ length: 32 }, (_, n) => link(`h/${n}`, "a"))), /^413 /],
])("bad skill %# is refused whole", async (files, message) => {
  const count = async () => [(await rig.client.beta.skills.list()).data.length, await blobs("skills")];
  const before = await count();
  await expect(newSkill(...files.map(([name, content]) => file(name, content)))).rejects.toThrow(message);
  expect(await count()).toEqual(before);
});

test("an upload must be a form with a file", async () => {
  expect((await rig.http("POST", "/v1/files", { file: "x" })).body.error.message).toMatch(/not a multipart form/);
});

const packed = [member("h/SKILL.md", manifest()), member("h/bin/a.sh", "a"), link("h/b.sh", "bin/a.sh")];

test.each([
  ["h.zip", zipOf(...packed, member("__MACOSX/h/._SKILL.md"), member("h/.DS_Store"))],
  ["h.skill", zipOf(member("SKILL.md", manifest()), member(String.raw`bin\a.sh`, "a"), member("b.sh", "a"))],
  [
    "count-herd.zip",
    zipOf(member("SKILL.md", "---\ndescription: d\n---"), member("bin/a.sh", "a"), member("b.sh", "a")),
  ],
  ["h.tar.gz", gzipSync(tarOf(member("._h"), ...packed.slice(0, 2), hardLink("h/b.sh", "h/bin/a.sh")))],
])("a skill can come as one archive: %s", async (name, archive) => {
  const download = ({ id }) => bytesOf(rig.client.beta.skills.versions.download("latest", { skill_id: id }));
  const zip = await download(await newSkill(file(name, archive)));
  const a = new TextEncoder().encode("a");
  expect(unzipSync(zip)).toEqual({
    "count-herd/SKILL.md": expect.anything(),
    "count-herd/bin/a.sh": a,
    "count-herd/b.sh": a,
  });
  expect(unzipSync(await download(await newSkill(file("again.zip", zip))))).toEqual(unzipSync(zip));
});

test("an upload that is repeated or refused leaves no blob behind", async () => {
  const send = () =>
    rig.client.beta.files.upload({ file: file("a", "a") }, { headers: { "idempotency-key": "upload" } });
  const first = await send();
  const before = await blobs("files");
  expect([await send(), await blobs("files")]).toEqual([first, before]);

  const { id, latest_version_id } = await newSkill(file("SKILL.md", manifest()));
  const files = [file("SKILL.md", manifest("d", "other"))];
  await expect(rig.client.beta.skills.versions.create(id, { files })).rejects.toThrow(/cannot become/);
  expect(await blobs("skills", id)).toEqual([latest_version_id]);
});

test("messages and results name files, which the model goes on seeing once they are deleted", async () => {
  const [picture, pdf] = [png(3, 2), Buffer.from("%PDF-1.7 herd").toString("base64")];
  const image = await upload("misnamed.jpg", Buffer.from(picture, "base64"));
  const report = await upload("report", Buffer.from(pdf, "base64"));
  const notes = await upload("notes.csv", `\ufeffcows,${providerKey}`);
  const content = [
    { type: "text", text: "Look." },
    named("image", image),
    { ...named("document", notes), title: "Notes" },
  ];
  const session = await rig.session(steps({ name: "fetch", input: {} }), {
    agent: { tools: [customTool("fetch")] },
    session: { initial_events: [{ type: "user.message", content }] },
  });
  const [use] = ofType(await session.settled(), "agent.custom_tool_use");
  const result = { type: "user.custom_tool_result", custom_tool_use_id: use.id, content: [named("document", report)] };
  const [echo] = await session.send(result);
  for (const { id } of [image, report, notes]) await rig.client.beta.files.delete(id);
  const history = await session.settled();
  const stamped = { id: expect.any(String), processed_at: expect.any(String) };
  expect([ofType(history, "user.message")[0], ofType(history, result.type)[0], echo]).toEqual(
    [{ type: "user.message", content }, result, result].map((event) => ({ ...event, ...stamped })),
  );

  await rig.server.restart("SIGTERM");
  await session.expectUsable();
  const seen = JSON.stringify(session.requests.at(-1).body);
  for (const part of [picture, "image/png", pdf, "\\ncows,[redacted]\\n</untrusted-"]) expect(seen).toContain(part);
});

test.each([
  ["image", "text", /^400 .*events\[0\].content\[0\]: .* is not a PNG/],
  ["document", Buffer.from([0x50, 0x4b, 3, 4, 0]), /^400 .*neither a PDF nor UTF-8 text/],
  ["document", "\n", /^400 .*is empty/],
  ["document", "x".repeat(25 * 2 ** 20), /^413 /],
  ["image", null, /^404 .*No file has the id/],
])("a message that names bad file %# is refused", async (type, content, message) => {
  const session = await rig.session(steps());
  const block = named(type, content === null ? { id: "file_absent" } : await upload("a.png", content));
  await expect(session.send({ type: "user.message", content: [block] })).rejects.toThrow(message);
  expect(await session.history()).toEqual([]);
});

test("a file that has expired is listed and cannot be used, and a session keeps its copy", async () => {
  const { files } = rig.client.beta;
  const lasting = (expires_in_seconds) => files.upload({ file: file("a.txt", "kept"), expires_in_seconds });
  for (const seconds of [3599, 7_776_001, "soon"]) await expect(lasting(seconds)).rejects.toThrow(/expires_in_seconds/);
  const [old, fresh] = [await lasting(3600), await lasting(3600)];
  expect(Date.parse(old.expires_at) - Date.parse(old.created_at)).toBe(3_600_000);
  const mounting = { session: { resources: [{ type: "file", file_id: old.id }] } };
  const session = await rig.session(steps(bash("cat /mnt/session/uploads/*")), mounting);

  await rig.server.stop();
  const age = "update files set expires_at = expires_at - 3600000, body = replace(body, ?, ?) where id = ?";
  await rig.server.stored.query(age, old.expires_at, old.created_at, old.id);
  await rig.server.start();

  expect((await files.list({ ids: [old.id] })).data).toMatchObject([{ downloadable: false }]);
  await expect(files.download(old.id)).rejects.toThrow(/^404 .*expired at/);
  await expect(rig.session(steps(), mounting)).rejects.toThrow(/expired at/);
  await expect(session.send({ type: "user.message", content: [named("document", old)] })).rejects.toThrow(/expired at/);
  expect([resultsOf(await session.turn()), await (await files.download(fresh.id)).text()]).toEqual([["kept"], "kept"]);
  await until(async () => !(await blobs("files")).includes(old.id));
  await files.delete(old.id);
});

test("a file with no name is named for its type", async () => {
  const body =
    '--b\r\ncontent-disposition: form-data; name="file"; filename=""\r\ncontent-type: image/png\r\n\r\nx\r\n--b--';
  const reply = await rig.http("POST", "/v1/files", body, { "content-type": "multipart/form-data; boundary=b" });
  expect(reply.body).toMatchObject({ filename: "unnamed.png" });
});

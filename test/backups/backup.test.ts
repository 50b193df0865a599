import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  existsSync,
  globSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { toFile } from "@anthropic-ai/sdk";
import { beforeAll, describe, expect, test } from "vitest";
import { KeptBackups } from "../../src/backups/kept.ts";
import { checkBackup, restoreBackup } from "../../src/backups/restore.ts";
import { takeBackup } from "../../src/backups/take.ts";
import { digestOf } from "../../src/blobs/blobs.ts";
import { writeBundle } from "../../src/blobs/bundle/write.ts";
import { limits } from "../../src/protocol/limits.ts";
import { migrations } from "../../src/store/migrate.ts";
import { filesHolding, ok } from "../audit/support.ts";
import { file as member, tarOf } from "../support/archives.ts";
import { cleanEnv, launch, scratchFolder, until } from "../support/processes.ts";
import { resultsOf, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";
import { drover, laterVersion, restored, sameSession } from "./support.ts";

const rig = sharedRig({ config: openLoopback });
const inData = (...parts) => join(rig.server.data, ...parts);
const newPath = () => join(scratchFolder(), "backup.tar");
const backUp = (to) => drover(["backup", to, "--data", rig.server.data]);
const upload = async (text) => rig.client.beta.files.upload({ file: await toFile(Buffer.from(text), "herd.txt") });
const mounting = ({ id }) => ({ resources: [{ type: "file", file_id: id, mount_path: "herd.txt" }] });
const erase = (end_user) => ok(rig, "POST", "/drover/v1/erasures", { end_user });
const isComplete = async ({ id }) => (await ok(rig, "GET", `/drover/v1/erasures/${id}`)).status === "completed";

/** Starts a backup, which then waits at a named pipe that stands first among this session's blobs. */
async function heldBackup(session) {
  const pipe = join("default", "sessions", session.id, "0".repeat(64));
  mkdirSync(inData("blobs", pipe, ".."), { recursive: true });
  execFileSync("mkfifo", [inData("blobs", pipe)]);
  const path = newPath();
  const running = backUp(path);
  await until(() => globSync(`${path}.draft-*/bundle`).length > 0);
  const places = [inData("blobs", pipe), inData("spared", pipe)];
  async function release() {
    await using _writer = await open(places.find(existsSync), "r+");
    for (const place of places) await rm(place, { force: true });
  }
  return { ...running, path, release };
}

test("a backup of a live server holds all that its database names, whatever is deleted meanwhile", async () => {
  using service = await site((response) => response.end("fine"));
  const token = `token-${randomBytes(12).toString("hex")}`;
  const vault = await ok(rig, "POST", "/v1/vaults", { display_name: "keys" });
  const auth = { type: "static_bearer", mcp_server_url: service.url, token };
  await ok(rig, "POST", `/v1/vaults/${vault.id}/credentials`, { auth });
  const ping = { name: "ping", description: "Ping.", url: service.url, input_schema: { type: "object" } };
  const busy = await rig.session(
    steps(bash("echo kept > a"), { text: "Saved." }, bash("echo once >> a; sleep 600"), bash("cat a"), {
      name: "ping",
    }),
    {
      agent: { drover: { http_tools: [{ ...ping, permission_policy: { type: "always_allow" } }] } },
      session: { vault_ids: [vault.id] },
    },
  );
  await busy.turn();
  await busy.send(userMessage("again"));
  await until(() => busy.file("a")?.includes("once"));

  const file = await upload("forty ewes");
  const skillText = "---\nname: count\ndescription: Counts.\n---\nCount twice.";
  const skill = await rig.client.beta.skills.create({
    files: [await toFile(Buffer.from(skillText), "count/SKILL.md")],
  });
  const reading = bash(
    "cat b /mnt/session/uploads/herd.txt /mnt/session/outputs/c; tail -1 /mnt/session/skills/*/SKILL.md",
  );
  const doomed = await rig.session(
    steps(bash("echo b > b; echo c > /mnt/session/outputs/c"), { text: "Saved." }, reading),
    {
      agent: { tools: [toolset], skills: [{ type: "custom", skill_id: skill.id }] },
      session: { ...mounting(file), drover: { end_user: "ada" } },
    },
  );
  await doomed.turn("long ".repeat(limits.inlinePayloadBytesMax / 4));
  const segments = ({ server }) => new Set(readdirSync(join(server.data, "blobs", "default", "trees")));
  const checkpoints = segments(rig);
  const image = await ok(rig, "POST", "/drover/v1/images?name=tiny", tarOf(member("bin/bash", "#", 0o755)));
  const ofImage = segments(rig).difference(checkpoints);

  const backup = await heldBackup(doomed);
  const late = await upload("too late for the backup");
  await rig.client.beta.files.delete(file.id);
  await ok(rig, "DELETE", `/v1/skills/${skill.id}`);
  await ok(rig, "DELETE", `/drover/v1/images/${image.id}`);
  const erasure = await erase("ada");
  await until(() => !existsSync(inData("blobs", "default", "sessions", doomed.id)));
  await until(() => !segments(rig).isSupersetOf(checkpoints) && !segments(rig).isSupersetOf(ofImage));
  expect(await rig.calls(bash("echo still serving"))).toEqual(["still serving\n"]);
  expect([existsSync(backup.path), await isComplete(erasure)]).toEqual([false, false]);
  await backup.release();

  const { id: keyId } = await ok(rig, "GET", "/drover/v1/master_key");
  expect(await backup.ended).toMatchObject({
    code: 0,
    stdout: `${backup.path}\n`,
    stderr: expect.stringContaining(keyId),
  });
  expect([statSync(backup.path).mode & 0o777, readdirSync(join(backup.path, ".."))]).toEqual([0o600, ["backup.tar"]]);
  const bytes = readFileSync(backup.path);
  const masterKey = readFileSync(inData("master.key"), "utf8").trim();
  for (const absent of [masterKey, Buffer.from(masterKey, "base64"), token, late.id])
    expect(bytes.includes(absent)).toBe(false);
  await busy.exchange([{ type: "user.interrupt" }]);

  await using copy = await restored(rig, backup.path);
  const [resumed, revived] = [await sameSession(copy, busy), await sameSession(copy, doomed)];
  expect(resultsOf(await resumed.settled()).slice(1, 3)).toEqual([
    expect.stringMatching(/unknown/),
    expect.stringMatching(/^kept\n(?!once)/m),
  ]);
  expect(service.visits.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${token}`]);
  await resumed.expectUsable();
  expect(resultsOf(await revived.turn())[0]).toContain("b\nforty ewesc\nCount twice.");
  expect(await (await copy.client.beta.files.download(file.id)).text()).toBe("forty ewes");
  expect(ofImage.difference(segments(copy))).toEqual(new Set());
  const zip = await copy.client.get(`/v1/skills/${skill.id}/versions/latest/content`).asResponse();
  expect(await zip.text()).toMatch(/^PK/);
  expect(await drover(["verify", "--data", copy.server.data]).ended).toMatchObject({ code: 0 });

  await until(() => isComplete(erasure));
  expect(existsSync(inData("spared"))).toBe(false);
});

test("a backup that is interrupted, overtaken or killed leaves no backup, and nothing in the data folder", async () => {
  const session = await rig.session(steps());
  const interrupted = await heldBackup(session);
  interrupted.child.kill("SIGINT");
  await interrupted.release();
  expect(await interrupted.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/No backup .* interrupted/) });
  expect([readdirSync(join(interrupted.path, "..")), existsSync(inData("spared"))]).toEqual([[], false]);

  const overtaken = await heldBackup(session);
  writeFileSync(overtaken.path, "mine");
  await overtaken.release();
  expect(await overtaken.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("has appeared meanwhile") });
  expect(readFileSync(overtaken.path, "utf8")).toBe("mine");

  const killed = await heldBackup(session);
  killed.child.kill("SIGKILL");
  await killed.ended;
  expect([existsSync(killed.path), existsSync(inData("spared"))]).toEqual([false, true]);
  await rig.client.beta.sessions.delete(session.id);
  await until(() => !existsSync(inData("spared")));
});

test("a backup stores a shared file once, and says if the data folder has lost a blob", async () => {
  const content = randomBytes(4096).toString("hex");
  const file = await upload(content);
  for (const _ of [1, 2]) await rig.session(steps(), { session: mounting(file) });
  const lost = await upload("soon lost");
  rmSync(inData("blobs", "default", "files", lost.id), { recursive: true });
  const folder = scratchFolder();
  const { code, stdout, stderr } = await backUp(folder).ended;
  await rig.client.beta.files.delete(lost.id);

  expect([code, stderr]).toEqual([1, expect.stringMatching(`lacks 1 of the blobs .* default/files/${lost.id}/`)]);
  expect(stdout).toMatch(/\/drover-\d{4}-\d\d-\d\dT\d{6}Z\.tar\n$/);
  expect(readFileSync(stdout.trim(), "latin1").split(content)).toHaveLength(2);
  execFileSync("sh", ["-c", "tar xf *.tar && sha256sum -c SHA256SUMS*"], { cwd: folder });
  expect(filesHolding(join(folder, "blobs"), content)).toHaveLength(3);
});

test("a backup refuses a destination or a source that cannot be meant", async () => {
  const refusalOf = async ({ ended }) => ((await ended).code === 1 ? (await ended).stderr : "it was not refused");
  const taken = newPath();
  writeFileSync(taken, "mine");
  expect(await refusalOf(backUp(taken))).toMatch(/exists, and a backup replaces no file/);
  expect(await refusalOf(backUp(rig.server.data))).toMatch(/lies in the data folder/);
  expect(await refusalOf(drover(["backup"]))).toMatch(/nothing to back up/);
  expect(await refusalOf(drover(["backup"], { DROVER_URL: rig.server.url }))).toMatch(/name it with --data/);
});

describe("a restore", () => {
  const good = newPath();
  let env;
  beforeAll(async () => {
    await upload("a dozen rams");
    await takeBackup(rig.server.data, good);
    env = { DROVER_MASTER_KEY_FILE: inData("master.key") };
  });
  const restoring = (file, dataFolder, given = env) => restoreBackup(file, { dataFolder, env: given, say: () => {} });
  const fileOf = (bytes) => {
    const path = newPath();
    writeFileSync(path, bytes);
    return path;
  };
  const whole = () => readFileSync(good);
  const replacing = (from, to) => Buffer.from(whole().toString("latin1").replace(from, to), "latin1");
  const textFile = (path, text = "x") => ({ path, size: text.length, content: [Buffer.from(text)] });
  const about = { kind: "backup", created_at: new Date().toISOString(), schema: 1, master_key_id: null };
  const bundle = (files, more = {}) => buffer(writeBundle({ ...about, ...more }, files));
  const blob = (text, tenant = "default") => textFile(`blobs/${tenant}/files/file_1/${digestOf(text)}`, text);
  const withLink = (cwd) => {
    execFileSync("sh", ["-c", 'tar xf "$0" manifest.json && ln -s .. blobs', good], { cwd });
    return execFileSync("tar", ["c", "manifest.json", "blobs"], { cwd });
  };

  test.each([
    ["cut in a file", () => whole().subarray(0, 20_000), /cut short/],
    ["cut at its very end", () => whole().subarray(0, -1024), /cut short/],
    [
      "closed before its digests",
      () => Buffer.concat([whole().subarray(0, whole().lastIndexOf("SHA256SUMS\0")), Buffer.alloc(1024)]),
      /cut short/,
    ],
    ["with a changed blob", () => replacing("a dozen rams", "a dozen ewes"), /altered: "blobs\/default\/files\//],
    ["with a changed database", () => replacing("SQLite format 3", "SQLite format 4"), /altered: "drover.sqlite"/],
    ["with a changed manifest", () => replacing('"created_at": "2', '"created_at": "1'), /altered: "manifest.json"/],
    ["with a path that leads up", () => bundle([textFile("blobs/../../out")]), /"blobs\/..\/..\/out" has ".."/],
    ["with an absolute path", () => bundle([textFile(join(scratchFolder(), "out"))]), /has an absolute path/],
    ["with a symbolic link", () => withLink(scratchFolder()), /"blobs" is a link, and a bundle holds only files/],
    ["with a hard link that leads out", () => bundle([{ path: blob("x").path, sameAs: "../x" }]), /target has ".."/],
    ["with a file of another kind", () => bundle([textFile("drover.yaml")]), /"drover.yaml" has no place/],
    ["with no database", () => bundle([]), /has no drover.sqlite/],
    ["of a newer format", () => bundle([], { format: 2 }), /newer Drover \(format 2, and this version reads 1\)/],
    ["of a newer schema", () => bundle([], { schema: 999 }), /newer Drover \(schema 999/],
    ["of another kind", () => bundle([], { kind: "export" }), /not a backup/],
    ["that is another archive", () => execFileSync("tar", ["c", "drover.yaml"], { cwd: rig.server.home }), /no bundle/],
    ["that is empty", () => "", /not look like a tar/],
  ])("refuses a file %s, and makes no folder", async (_, make, message) => {
    const parent = scratchFolder();
    await expect(restoring(fileOf(await make()), join(parent, "data"))).rejects.toThrow(message);
    expect(readdirSync(parent)).toEqual([]);
  });

  test("reads many files with long names, and misses no list of them", async () => {
    const blobs = Array.from({ length: 2 * limits.bundleListFilesMax }, (_, n) => blob(`${n}`, "t".repeat(128)));
    const bytes = await bundle([textFile("drover.sqlite"), ...blobs]);
    expect(await checkBackup(fileOf(bytes))).toEqual(about);
    const cwd = scratchFolder();
    const script = 'tar xf "$0" && sha256sum -c SHA256SUMS* | grep -c ^blobs';
    expect(execFileSync("sh", ["-c", script, fileOf(bytes)], { cwd, encoding: "utf8" })).toBe(`${blobs.length}\n`);

    const [second, last] = ["SHA256SUMS.1\0", "SHA256SUMS.2\0"].map((name) => bytes.indexOf(name));
    const shortened = Buffer.concat([bytes.subarray(0, second), bytes.subarray(last)]);
    await expect(checkBackup(fileOf(shortened))).rejects.toThrow(/altered/);
  });

  test("refuses a folder that is in use or has data", async () => {
    const { code, stderr } = await drover(["restore", good, "--data", rig.server.data]).ended;
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^Cannot restore .* A Drover server is using /)]);
    const folder = scratchFolder();
    await restoring(fileOf(gzipSync(whole())), folder);
    expect(statSync(join(folder, "drover.sqlite")).mode & 0o777).toBe(0o600);
    await expect(restoring(good, folder)).rejects.toThrow(/has data \(blobs, drover.sqlite\)/);
  });

  test("names the master key that it needs, and goes on without one that is given up", async () => {
    const { id } = await ok(rig, "GET", "/drover/v1/master_key");
    const folder = join(scratchFolder(), "data");
    await expect(restoring(good, folder, {})).rejects.toThrow(`${id}, and ${folder}/master.key does not exist`);
    const wrong = { DROVER_MASTER_KEY: randomBytes(32).toString("base64") };
    await expect(restoring(good, folder, wrong)).rejects.toThrow(`${id}, and DROVER_MASTER_KEY holds another key`);
    expect(existsSync(folder)).toBe(false);
    await restoring(good, folder, { DROVER_LOST_MASTER_KEY: id });
    expect(existsSync(join(folder, "drover.sqlite"))).toBe(true);
  });
});

test("an upgrade keeps a backup to go back to, until a user is erased", async () => {
  const canary = `canary${randomBytes(6).toString("hex")}`;
  const session = await rig.session(steps(bash(`echo ${canary} > a`), { text: "Saved." }, bash("cat a")), {
    session: { drover: { end_user: "grace" } },
  });
  await session.turn();
  await rig.server.stop();
  const before = readFileSync(inData("drover.sqlite"));
  const [program, ...later] = laterVersion(1);
  const run = (command, args) => launch(command, args, { cwd: rig.server.home, env: cleanEnv(rig.server.home) }).ended;

  const stopped = await run(program, [...later, "backup", newPath(), "--json", "--data", rig.server.data]);
  expect(JSON.parse(stopped.stdout)).toMatchObject({ schema: migrations.length, lost_blobs: 0 });
  expect(readFileSync(inData("drover.sqlite")).equals(before)).toBe(true);

  // On a small tmpfs that only this server can see.
  const script = `mount -t tmpfs -o size=16m tmpfs "$1" && cp "$0" "$1" && to=$1 && shift &&
    ! timeout 60 "$@" serve --port 0 --data "$to" && cmp "$0" "$to/drover.sqlite" && ls -A "$to/backups"`;
  const namespace = process.getuid() === 0 ? ["--mount"] : ["--mount", "--map-current-user", "--keep-caps"];
  expect(
    await run("unshare", [
      ...namespace,
      "sh",
      "-c",
      script,
      inData("drover.sqlite"),
      scratchFolder(),
      program,
      ...later,
    ]),
  ).toMatchObject({
    code: 0,
    stdout: "",
    stderr: expect.stringMatching(/would fill the disk .* not migrated.* DROVER_SKIP_BACKUP=1/),
  });

  rig.server.command = [program, ...later];
  await rig.server.start();
  const kept = inData("backups", `schema-${migrations.length}.tar`);
  expect(rig.server.output).toContain(`after a backup to ${kept}`);
  await using old = await restored(rig, kept);
  expect(resultsOf(await (await sameSession(old, session)).turn())[0]).toContain(canary);

  expect(filesHolding(rig.server.data, canary)).toContain(kept);
  const erasure = await erase("grace");
  await until(() => isComplete(erasure));
  expect(filesHolding(rig.server.data, canary)).toEqual([]);
  expect(rig.server.output).toContain(`Deleted the backup ${kept}`);
});

test("keptBackupsMax, keptBackupMs: Drover keeps only the newest of its own backups, and not for ever", async () => {
  const data = scratchFolder();
  const folder = join(data, "backups");
  mkdirSync(join(folder, "schema-12.tar.draft-abcdef"), { recursive: true });
  mkdirSync(join(data, "restoring", "blobs"), { recursive: true });
  const now = Date.now();
  for (const [age, name] of ["schema-11.tar", "schema-10.tar", "schema-9.tar", "mine.tar"].entries()) {
    writeFileSync(join(folder, name), "");
    utimesSync(join(folder, name), now / 1000 - age, now / 1000 - age);
  }
  const backups = new KeptBackups(data, () => {});
  await backups.tidy(now);
  expect(readdirSync(folder)).toEqual(["mine.tar", "schema-10.tar", "schema-11.tar"]);
  expect(existsSync(join(data, "restoring"))).toBe(false);
  await backups.tidy(now + limits.keptBackupMs - 500);
  expect(readdirSync(folder)).toEqual(["mine.tar", "schema-11.tar"]);
});

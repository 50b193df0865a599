import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { gzipSync, zstdCompressSync } from "node:zlib";
import { expect, test } from "vitest";
import { envScriptOf } from "../../src/api/images/env.ts";
import { importImage } from "../../src/api/images/import.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { TreeReader } from "../../src/blobs/trees/reader.ts";
import { fromTreePath } from "../../src/protocol/tree.ts";
import { findImage } from "../../src/store/sandboxes/images.ts";
import { findLayers } from "../../src/store/sandboxes/trees.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { dockerSave, file, folder, hardLink, link, ociLayout, tarOf } from "../support/archives.ts";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const bash = file("bin/bash", "#!", 0o755);
const post = (archive, name = "test") => rig.http("POST", `/drover/v1/images?name=${name}`, archive);
const names = async () => (await rig.http("GET", "/drover/v1/images")).body.data.map(({ name }) => name);
const segments = () => {
  const trees = join(rig.server.data, "blobs", "default", "trees");
  return existsSync(trees) ? readdirSync(trees) : [];
};

/** Imports an archive into a store of its own, and reads its tree back. */
async function imported(archive) {
  const data = scratchFolder();
  const store = await Store.open(openSqlite(join(data, "db")), folderBlobs(data));
  const image = await importImage(
    { store, admission: { quotas: { async require() {} } }, tenant: "t", scratchFolder: data },
    "test",
    [archive],
  );
  expect([await findImage(store, "t", "test"), await findImage(store, "other", image.id)]).toEqual([image, undefined]);
  const reader = new TreeReader(store.blobs, "t");
  const { tree } = await reader.read((await findLayers(store, { tenant: "t", holder: image.id })).image);
  const shown = {};
  for (const [path, entry] of tree) {
    const content = entry.type === "file" && Buffer.concat(await Array.fromAsync(reader.content(entry))).toString();
    shown[fromTreePath(path)] =
      entry.type === "link" ? `-> ${entry.target}` : `${entry.mode.toString(8)} ${content || entry.type}`;
  }
  await store.close();
  return { image, tree, shown };
}

test("a root file system becomes a tree that its one owner can use", async () => {
  const large = randomBytes(5 * 2 ** 20).toString("hex");
  const members = [
    [link("./bin", "/usr/bin"), file("./usr/bin/bash", large, 0o4555), hardLink("./usr/bin/rbash", "./usr/bin/bash")],
    [
      file("etc/shädow", "s", 0),
      folder("etc", 0o500),
      { path: "etc/tty", type: "CharacterDevice" },
      file("tmp/left/over"),
    ],
  ];
  const { image, tree, shown } = await imported(gzipSync(tarOf(...members.flat()), { level: 1 }));
  expect(image).toMatchObject({ format: "rootfs", entries: 8, size_bytes: large.length + 1 });
  expect(shown).toEqual({
    bin: "-> /usr/bin",
    usr: "755 folder",
    "usr/bin": "755 folder",
    "usr/bin/bash": `755 ${large}`,
    "usr/bin/rbash": `755 ${large}`,
    etc: "700 folder",
    "etc/shädow": "600 s",
    tmp: "755 folder",
  });
  expect(tree.get("usr/bin/rbash")).toEqual({ ...tree.get("usr/bin/bash"), inode: 1 });
});

const empty = tarOf();
const layers = [
  tarOf(bash, file("gone/deep/f"), file("opaque/old"), file("a", "1"), file("was-folder/f"), link("was-link", "bin")),
  empty,
  tarOf(
    file("opaque/new", "n"),
    file("opaque/.wh..wh..opq"),
    file(".wh.gone"),
    hardLink("first-a", "a"),
    file(".wh.absent"),
  ),
  empty,
  // Some builders leave out the end marker.
  tarOf(file("a", "2"), file("was-folder", "f"), folder("was-link"), file("was-link/f", "f")).subarray(0, -1024),
];
const config = { config: { Env: ["A=b"] } };

test.each([
  ["oci", "gzip", ociLayout(layers, { config, compress: gzipSync })],
  ["oci", "zstd", ociLayout(layers, { config, compress: zstdCompressSync })],
  ["docker", "plain", dockerSave(layers, config)],
])("the layers of an image in the %s format (%s) are applied in order", async (format, _, members) => {
  const { image, shown } = await imported(tarOf(...members));
  expect(image.format).toBe(format);
  expect(shown).toEqual({
    bin: "755 folder",
    "bin/bash": "755 #!",
    opaque: "755 folder",
    "opaque/new": "644 n",
    a: "644 2",
    "first-a": "644 1",
    "was-folder": "644 f",
    "was-link": "755 folder",
    "was-link/f": "644 f",
    etc: "755 folder",
    "etc/drover": "755 folder",
    "etc/drover/env": "644 export A='b'\n",
  });
});

test("layers that Docker and Podman take are taken: with absolute paths, with no bytes, or with no last padding", async () => {
  const absolute = tarOf(folder("/"), file("/bin/bash", "#!", 0o755), hardLink("/bin/rbash", "/bin/bash"));
  const odd = [absolute, Buffer.alloc(0), tarOf(file("last", "x")).subarray(0, 513)];
  for (const members of [dockerSave(odd), ociLayout(odd, { compress: gzipSync })]) {
    const { shown } = await imported(tarOf(...members));
    expect(shown).toEqual({ bin: "755 folder", "bin/bash": "755 #!", "bin/rbash": "755 #!", last: "644 x" });
  }
});

test("an image's variables reach bash as they are, and run nothing", () => {
  const odd = 'it\'s $(echo ran) `echo ran` \\ "a=b"\n日本';
  const script = envScriptOf([`ODD=${odd}`, "PATH=/opt/my tools", "HOME=/root", "UID=5", "a.b=1", "x;exit 1=", "BARE"]);
  const printed = execFileSync("/bin/bash", ["-ec", `${script} printf '%s|' "$ODD" "$PATH" "$HOME"`], {
    env: { PATH: "/bin", HOME: "/home/agent" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  expect(printed.toString()).toBe(`${odd}|/home/agent/.local/bin:/opt/my tools:/bin|/home/agent|`);
});

const swapFirst = ([first, ...rest]) => [{ ...first, body: tarOf(bash, file("extra")) }, ...rest];
const twoImages = () => {
  const [a, b] = [dockerSave([tarOf(bash)]), dockerSave([tarOf(bash)], config)];
  return [a[0], a[1], b[1], file("manifest.json", JSON.stringify([a, b].flatMap((each) => JSON.parse(each[2].body))))];
};
const forS390 = Buffer.concat([Buffer.from("\x7fELF"), Buffer.alloc(14), Buffer.from([22, 0])]);

test.each([
  [/no bash/, [file("bin/sh", "", 0o755), link("bin/bash", "absent")]],
  [/at the top of its archive/, [file("root/bin/bash", "", 0o755)]],
  [/bash is for another processor/, [file("bin/bash", forS390, 0o755)]],
  [/\/var\/lib is a link/, [bash, link("var/lib", "/opt")]],
  [/\/proc is a file/, [bash, file("proc")]],
  [/"..\/x" has "\.\."/, [bash, file("../x")]],
  [/Layer 2: .*"\/..\/x" has "\.\."/, ociLayout([tarOf(bash), tarOf(file("/../x"))])],
  [/Layer 2: .*cut short/, ociLayout([tarOf(bash), tarOf(file("x", "two")).subarray(0, 514)])],
  [
    /Layer 2: .*"l\/x" would be written through the link "l"/,
    ociLayout([tarOf(bash, link("l", "/bin")), tarOf(file("l/x"))]),
  ],
  [/Layer 1: .*"h" is a hard link to "absent"/, ociLayout([tarOf(bash, hardLink("h", "absent"))])],
  [/no bash/, ociLayout([tarOf(bash), tarOf(file("bin/.wh.bash"))])],
  [/A blob does not match its digest/, swapFirst(ociLayout([tarOf(bash)]))],
  [/Layer 1: Its content does not match its digest/, swapFirst(dockerSave([tarOf(bash)]))],
  [/lacks blobs\/sha256\//, ociLayout([tarOf(bash)]).slice(1)],
  [/is for linux\/s390x, windows\/\w+, and this host needs/, ociLayout([tarOf(bash)], { config: { os: "windows" } })],
  [/holds 2 images/, twoImages()],
  [/index.json is not valid/, [file("index.json", "{")]],
])("a bad image is refused whole: %s", async (message, members) => {
  const { status, body } = await post(tarOf(...members));
  expect([status, body.error.message]).toEqual([400, expect.stringMatching(message)]);
  expect([await names(), segments()]).toEqual([[], []]);
});

test("uploads that are given up leave nothing, and make room for others", async () => {
  const stalled = [1, 2, 3].map(() => {
    const upload = request(`${rig.server.url}/drover/v1/images?name=x`, {
      method: "POST",
      headers: { "x-api-key": apiKey },
    });
    upload.on("error", () => {}).write(gzipSync(tarOf(file("a", randomBytes(5000)))).subarray(0, 2000));
    return upload;
  });
  const [refused] = await Promise.race(stalled.map((upload) => once(upload, "response")));
  expect(refused.statusCode).toBe(429);
  for (const upload of stalled) upload.destroy();
  await until(async () => (await post(empty)).status === 400);
  expect([await names(), segments()]).toEqual([[], []]);
});

test("a name means its newest image", async () => {
  const [first, second] = [(await post(tarOf(bash), "base:1")).body, (await post(tarOf(bash), "base:1")).body];
  const get = async (name) => (await rig.http("GET", `/drover/v1/images/${name}`)).body;
  expect([await get("base:1"), await get(first.id), await names()]).toEqual([second, first, ["base:1", "base:1"]]);
  expect((await rig.http("DELETE", "/drover/v1/images/base:1")).body).toEqual({ type: "image_deleted", id: second.id });
  expect(await get("base:1")).toEqual(first);
  await rig.http("DELETE", `/drover/v1/images/${first.id}`);
  expect((await get("base:1")).error.type).toBe("not_found_error");
  for (const name of ["img_x", "Base", ""])
    expect((await post(tarOf(bash), name)).body.error.message).toMatch(/^name: /);
});

test("the command imports, lists and removes, and says why it could not", async () => {
  const cwd = scratchFolder();
  const image = (...args) =>
    launch(process.execPath, [droverBin, "image", ...args, "--data", rig.server.data], { cwd, env: cleanEnv(cwd) })
      .ended;
  writeFileSync(join(cwd, "good.tar"), tarOf(bash));
  writeFileSync(join(cwd, "bad.tar"), tarOf(file("../x"), file("large", Buffer.alloc(100 * 2 ** 20))));
  const id = (await image("import", "good.tar", "--name", "good")).stdout.trim();
  expect((await image("list")).stdout).toMatch(new RegExp(`^ID .*\n${id}  good  1 MiB  20\\d\\d-.*\n$`));
  expect(await image("import", "bad.tar", "--name", "bad")).toMatchObject({
    code: 1,
    output: `The archive's entry "../x" has ".." in its path.\n`,
  });
  expect((await image("import", ".", "--name", "x")).output).toMatch(/^\. is a folder/);
  expect([(await image("remove", "good")).output, await names()]).toEqual([`Removed ${id}.\n`, []]);
});

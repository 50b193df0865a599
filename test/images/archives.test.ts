import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { linkSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { constants, gzipSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { decompressed } from "../../src/blobs/archives/compression.ts";
import { checkWorkspaceArchive, tarEntries } from "../../src/blobs/archives/tar.ts";
import { zipEntries } from "../../src/blobs/archives/zip.ts";
import { file, folder, hardLink, link, tarOf, zipOf } from "../support/archives.ts";
import { scratchFolder } from "../support/processes.ts";

const usual = { bytesMax: 2 ** 20, entriesMax: 20, holds: "folder" };

async function listed(entries) {
  const found = {};
  for await (const { path, type, target, content } of entries)
    found[path] =
      type === "file" ? Buffer.concat(await Array.fromAsync(content)).toString() : `${type} ${target}`.trim();
  return found;
}
const inPieces = (bytes, size) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
const readTar = (bytes, rules = {}) => listed(tarEntries(decompressed(inPieces(bytes, 333)), { ...usual, ...rules }));
const readZip = (bytes, rules = {}) => listed(zipEntries(bytes, { ...usual, ...rules }));

describe.each([
  ["tar", (members, rules) => readTar(tarOf(...members), rules)],
  ["zip", (members, rules) => readZip(zipOf(...members), rules)],
])("a %s", (_, read) => {
  test("gives plain paths, and links that stay inside", async () => {
    const members = [folder("."), file("./a//b", "text"), folder("d"), link("d/l", "../a/b"), link("loop", "loop")];
    expect(await read(members)).toEqual({ "a/b": "text", d: "folder", "d/l": "link ../a/b", loop: "link loop" });
  });

  test.each([
    [[file("a/../../x")], /"a\/..\/..\/x" has "\.\."/],
    [[file("/etc/x")], /"\/etc\/x" has an absolute path/],
    [[file("n".repeat(256))], /too long a name/],
    [[link("l", "/etc")], /"l" is a link that leads out/],
    [[link("d/l", "../..")], /"d\/l" is a link that leads out/],
    [[link("l", "later/.."), link("later", ".")], /"l" is a link that leads out/],
    [[folder("d"), link("l", "d"), file("l/x")], /"l\/x" would be written through the link "l"/],
    [[file("f"), file("f/x")], /through the file "f"/],
    [[link("l", "f"), file("./l")], /"l" is given as a link, and again as a file/],
    [[file("d/x"), link("d", "e")], /"d" is given as a folder, and again as a link/],
  ])("with bad entry %# is refused", (members, message) =>
    expect(read(members)).rejects.toMatchObject({ status: 400, message: expect.stringMatching(message) }),
  );

  test.each([
    [[file("a", "x".repeat(600_000)), file("b", "x".repeat(600_000))], /"b" takes it past .* bytes unpacked/],
    [[file(`${"d/".repeat(21)}f`)], /20 entries/],
  ])("past limit %# is refused", (members, message) =>
    expect(read(members)).rejects.toMatchObject({ status: 413, message: expect.stringMatching(message) }),
  );
});

test("in a root file system every link stays inside, and still nothing is written through one", async () => {
  const root = { holds: "root" };
  expect(await readTar(tarOf(link("a", "/etc"), link("b", "../..")), root)).toEqual({
    a: "link /etc",
    b: "link ../..",
  });
  await expect(readTar(tarOf(link("a", "/etc"), file("a/x")), root)).rejects.toThrow(/through the link/);
});

test.each([
  [[hardLink("h", "/etc/passwd")], /"h" is a hard link to "\/etc\/passwd", which has an absolute path/],
  [[hardLink("h", "later"), file("later")], /is no earlier file/],
  [[file("d/f"), link("l", "d"), hardLink("h", "l/f")], /is no earlier file/],
  [[link("d/up", ".."), hardLink("h", "d/up")], /"h" is a link that leads out/],
  [[{ path: "null", type: "CharacterDevice" }], /"null" is a device/],
  [[{ path: "part", type: "ContinuationFile" }], /"part" is of a kind/],
])("a tar with odd entry %# is refused", (members, message) =>
  expect(readTar(tarOf(...members))).rejects.toThrow(message),
);

test("what the system's tar writes is read, however it is compressed", async () => {
  const cwd = scratchFolder();
  const [long, text] = ["日本".repeat(40), randomBytes(150_000).toString("hex") + "a".repeat(400_000)];
  writeFileSync(join(cwd, long), text);
  linkSync(join(cwd, long), join(cwd, "龍"));
  const checksummed = (bytes) => zstdCompressSync(bytes, { params: { [constants.ZSTD_c_checksumFlag]: 1 } });
  const skippable = Buffer.from("502a4d180200000000ff", "hex");
  for (const format of ["gnu", "posix"]) {
    const plain = execFileSync("tar", ["-c", `--format=${format}`, "--sort=name", "."], { cwd });
    const frames = inPieces(plain, 300_000).flatMap((piece) => [skippable, checksummed(piece)]);
    const members = inPieces(plain, 300_000).map((piece) => gzipSync(piece));
    for (const bytes of [plain, zstdCompressSync(plain), Buffer.concat(frames), Buffer.concat(members)])
      expect(await readTar(bytes)).toEqual({ [long]: text, 龍: `hard link ${long}` });
  }
});

test("an archive that is cut short, damaged or of another kind says so", async () => {
  const whole = tarOf(file("a", randomBytes(2048)), file("b", "b"));
  const cut = [
    whole.subarray(0, 1000),
    whole.subarray(0, 2560),
    gzipSync(whole).subarray(0, -4),
    zstdCompressSync(whole).subarray(0, -1),
  ];
  for (const bytes of cut) await expect(readTar(bytes)).rejects.toThrow(/cut short/);
  await expect(readTar(Buffer.from(whole).fill(1, 2560, 2570))).rejects.toThrow(/damaged near byte 3072/);
  await expect(readTar(gzipSync(whole).fill(0, 500, 510))).rejects.toThrow(/damaged/);
  await expect(readTar(Buffer.from("fd377a585a0000", "hex"))).rejects.toThrow(/is xz/);
  await expect(readTar(Buffer.alloc(0))).rejects.toThrow(/does not look like a tar/);
  expect([await readTar(tarOf()), await readTar(tarOf(file("BZh9", "x")))]).toEqual([{}, { BZh9: "x" }]);
});

test("a zip cannot hold more than it says, and damage to one is never an internal error", async () => {
  const zip = zipOf(file("big", "x".repeat(2 ** 22)));
  zip.writeUInt32LE(10, zip.indexOf("PK\x01\x02") + 24);
  await expect(readZip(zip)).rejects.toThrow(/"big" is larger than it says/);
  await expect(readZip(zipOf(file(String.raw`..\x`)))).rejects.toThrow(/has "\.\."/);

  const good = zipOf(file("a", "some text"));
  for (let at = 0; at < good.length; at++) {
    for (const bytes of [good.subarray(0, at), Buffer.from(good).fill(255, at, at + 1)]) {
      const outcome = await readZip(bytes).then(Object.values, (error) => error.status);
      expect([400, 413, ["some text"]]).toContainEqual(outcome);
    }
  }
});

test("a workspace's archive passes on as plain tar, with names that are not UTF-8", async () => {
  const cwd = scratchFolder();
  writeFileSync(Buffer.from(`${cwd}/caf${"\xe9".repeat(200)}`, "latin1"), "x");
  const plain = execFileSync("tar", ["-c", "."], { cwd });
  expect(Buffer.concat(await Array.fromAsync(checkWorkspaceArchive([gzipSync(plain)]))).equals(plain)).toBe(true);
});

test("no link of an archive that passes leads out, as the kernel follows it", async () => {
  const target = fc.array(fc.constantFrom("..", ".", "d", "a", "b"), { minLength: 1, maxLength: 3 });
  const links = fc.uniqueArray(fc.tuple(fc.constantFrom("a", "b", "d/a", "d/b"), target), {
    selector: ([path]) => path,
  });
  const passed = [];
  await fc.assert(
    fc.asyncProperty(links, async (given) => {
      const members = given.map(([path, names]) => link(path, names.join("/")));
      if (!(await readTar(tarOf(folder("d"), ...members)).catch(() => false))) return;
      const top = join(realpathSync(scratchFolder()), "top");
      mkdirSync(join(top, "d"), { recursive: true });
      for (const { path, linkpath } of members) symlinkSync(linkpath, join(top, path));
      for (const { path } of members) {
        const end = await Promise.try(realpathSync.native, join(top, path)).catch(() => top);
        expect(`${end}/`).toContain(`${top}/`);
        passed.push(path);
      }
    }),
    { numRuns: 300 },
  );
  expect(passed.length).toBeGreaterThan(50);
});

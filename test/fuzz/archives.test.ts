import { buffer } from "node:stream/consumers";
import { gzipSync, zstdCompressSync } from "node:zlib";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { decompressed } from "../../src/blobs/archives/compression.ts";
import { tarEntries } from "../../src/blobs/archives/tar.ts";
import { zipEntries } from "../../src/blobs/archives/zip.ts";
import { openBundle } from "../../src/blobs/bundle/read.ts";
import { checkSegment } from "../../src/blobs/trees/foreign.ts";
import { TreeWriter } from "../../src/blobs/trees/segment.ts";
import { ApiError } from "../../src/protocol/errors.ts";
import { bundleOf } from "../moving/support.ts";
import { file, folder, hardLink, link, tarOf, zipOf } from "../support/archives.ts";
import { cut, damage, damaged, place, runs, sizes } from "./support.ts";

/** Undefined if it is refused as a client's fault. Anything else that is thrown would be a 500. */
async function unlessRefused<T>(read: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof ApiError && error.status < 500) return undefined;
    throw error;
  }
}

const name = fc.string({ unit: fc.constantFrom("a", "b", " ", "é", "日", "x".repeat(40)), minLength: 1, maxLength: 4 });
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
const content = fc.uint8Array({ maxLength: 700, size: "max" }).map((bytes) => Buffer.from(bytes));
const files = fc.uniqueArray(fc.tuple(path, content), { selector: ([key]) => key, maxLength: 4 });
const packing = fc.constantFrom((bytes) => bytes, gzipSync, zstdCompressSync);

async function readBundle(pieces: Buffer[]) {
  await using bundle = await openBundle(pieces);
  const found = [];
  for await (const each of bundle.files) found.push([each.path, (await buffer(each.content)).toString("hex")]);
  return found;
}

/** A change to a field of a tar header, whose checksum is then made right, so that the field is read. */
const forgery = fc.record({
  place,
  field: fc.constantFrom(0, 100, 124, 136, 156, 157, 257, 345),
  text: fc.constantFrom(
    ..."0 1 2 3 5 6 7 g x L K S V D / ../ . \0 \x80\0\0\x01 \xff\xff -1 77777777777 00000000001".split(" "),
  ),
});

function forged(tar: Buffer, { place: nth, field, text }): Buffer {
  const bytes = Buffer.from(tar);
  const headers = cut(bytes, [512]).filter((block) => block.toString("latin1", 257, 262) === "ustar");
  const header = headers[nth % headers.length];
  header.write(text, field, "latin1");
  const sum = header.fill(" ", 148, 156).reduce((a, b) => a + b);
  header.write(`${sum.toString(8).padStart(6, "0")}\0`, 148, "latin1");
  return bytes;
}

test("a bundle gives back its files however it is packed and cut, and a damaged one gives the same or is refused", async () => {
  const property = fc.asyncProperty(
    files,
    packing,
    sizes,
    damage,
    forgery,
    async (given, pack, steps, changes, lie) => {
      const bundle = await bundleOf(new Map(given), "test");
      const truth = given.map(([key, bytes]) => [key, bytes.toString("hex")]);
      expect(await readBundle(cut(pack(bundle), [...steps, 200]))).toEqual(truth);
      for (const bad of [damaged(pack(bundle), changes), pack(damaged(bundle, changes)), forged(bundle, lie)])
        expect((await unlessRefused(() => readBundle(cut(bad, [...steps, 200])))) ?? truth).toEqual(truth);
    },
  );
  await fc.assert(property, runs(60));
});

const members = [folder("d"), file("d/a", "a".repeat(600)), link("d/l", "a"), file(`d/${"é".repeat(70)}`, "long")];
const rules = { bytesMax: 10_000, entriesMax: 20, holds: "folder" };

async function expectHarmless(entries): Promise<void> {
  const found = await unlessRefused(async () => {
    const all = [];
    for await (const entry of entries) all.push({ ...entry, bytes: (await buffer(entry.content)).length });
    return all;
  });
  for (const { path: where, type, size, bytes } of found ?? []) {
    expect(where.split("/").filter((part) => /^\.{0,2}$|\0/.test(part))).toEqual([]);
    expect(bytes).toBe(type === "file" ? size : 0);
    expect(bytes).toBeLessThanOrEqual(rules.bytesMax);
  }
}

test("a damaged tar archive or zip is refused, or has plain paths and files of the sizes that it states", async () => {
  const [tar, zip] = [tarOf(...members, hardLink("h", "d/a")), zipOf(...members)];
  const property = fc.asyncProperty(damage, fc.array(forgery, { maxLength: 2 }), async (changes, lies) => {
    await expectHarmless(tarEntries(decompressed([lies.reduce(forged, tar)]), rules));
    await expectHarmless(tarEntries(decompressed([damaged(tar, changes)]), rules));
    await expectHarmless(zipEntries(damaged(zip, changes), rules));
  });
  await fc.assert(property, runs(150));
});

test("a damaged segment of a checkpoint is refused, or holds the content that it held", async () => {
  const writer = new TreeWriter();
  const chunks = [writer.addChunk(Buffer.from("content"))];
  writer.addChange(["workspace", { type: "folder", mode: 0o755, mtime: 1 }]);
  writer.addChange(["workspace/a", { type: "file", mode: 0o644, mtime: 1, size: 7, chunks }]);
  const { bytes } = writer.seal();
  expect(checkSegment(bytes, "s", new Map()).contents.join()).toBe("content");
  const property = fc.asyncProperty(damage, async (changes) => {
    const segment = await unlessRefused(() => checkSegment(damaged(bytes, changes), "s", new Map()));
    expect(segment?.contents.join() ?? "content").toBe("content");
  });
  await fc.assert(property, runs(300));
});

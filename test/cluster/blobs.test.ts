import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { globSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { pathToFileURL } from "node:url";
import { beforeAll, beforeEach, describe, expect, test } from "vitest";
import { type BlobFolder, type Blobs, digestOf } from "../../src/blobs/blobs.ts";
import { s3Blobs } from "../../src/blobs/s3/blobs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { Unavailable } from "../../src/protocol/unavailable.ts";
import { openSharedBlobs } from "../../src/server/blobs.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder } from "../support/processes.ts";
import { s3 } from "../support/s3.ts";

const newFolder = (): BlobFolder => ["tenant", "sessions", randomUUID()];
const { s3SilenceMs } = limits;
const missing = { code: "ENOENT" };
const shared = scratchFolder();

describe.each([
  ["a shared folder", () => pathToFileURL(shared).href],
  ["S3", () => `s3://${s3.bucket}/a prefix/é+`],
])("blobs in %s", (_, url) => {
  let blobs: Blobs;
  beforeAll(async () => void (blobs = await openSharedBlobs(url(), s3.env)));

  test.for([0, 1, 9_000_000])("give back %i bytes under their digest", async (size) => {
    const [folder, content] = [newFolder(), randomBytes(size)];
    const digests = await Promise.all([blobs.put(folder, content), blobs.put(folder, content)]);
    expect(digests).toEqual([digestOf(content), digestOf(content)]);
    expect((await blobs.get(folder, digestOf(content))).equals(content)).toBe(true);
  });

  test("give what there is of a range", async () => {
    const folder = newFolder();
    const digest = await blobs.put(folder, Buffer.from("0123456789"));
    const read = async (from: number, length: number) => String(await blobs.get(folder, digest, { from, length }));
    const ranges = [read(0, 1), read(2, 3), read(8, 5), read(10, 5), read(99, 1), read(3, 0)];
    expect(await Promise.all(ranges)).toEqual(["0", "234", "89", "", "", ""]);
  });

  test("report a missing one as ENOENT", async () => {
    const [folder, digest] = [newFolder(), digestOf("never stored")];
    await expect(blobs.get(folder, digest)).rejects.toMatchObject(missing);
    await expect(blobs.get(folder, digest, { from: 0, length: 4 })).rejects.toMatchObject(missing);
    await expect(blobs.copy(folder, newFolder(), digest)).rejects.toMatchObject(missing);
    await blobs.removeFolder(folder);
  });

  test("keep a copy when the original goes, however often it was made", async () => {
    const [from, to] = [newFolder(), newFolder()];
    const digest = await blobs.put(from, Buffer.from("kept"));
    for (const target of [to, to, from]) await blobs.copy(from, target, digest);
    await blobs.removeFolder(from);
    expect(String(await blobs.get(to, digest))).toBe("kept");
    expect(globSync("**/*.draft", { cwd: shared })).toEqual([]);
  });

  test("remove a folder with those inside it, and not one whose name begins alike", async () => {
    const folder = newFolder();
    const [inner, sibling]: [BlobFolder, BlobFolder] = [
      [...folder, "v1"],
      ["tenant", "sessions", `${folder[2]}0`],
    ];
    for (const each of [folder, inner, sibling]) await blobs.put(each, Buffer.from("x"));
    await blobs.removeFolder(folder);
    for (const each of [folder, inner]) await expect(blobs.get(each, digestOf("x"))).rejects.toMatchObject(missing);
    expect(String(await blobs.get(sibling, digestOf("x")))).toBe("x");
  });
});

test("a node that cannot use its blobs says why, and repeats no secret", async () => {
  const secret = randomUUID();
  const refusal = (url: string, env = {}) => openSharedBlobs(url, { ...s3.env, ...env }).then(() => "opened", String);
  const bucket = `s3://${s3.bucket}`;
  const wrongSecret = await refusal(bucket, { AWS_SECRET_ACCESS_KEY: secret });
  expect(wrongSecret).toContain("AWS_SECRET_ACCESS_KEY does not go with AWS_ACCESS_KEY_ID");
  expect(await refusal(bucket, { AWS_ACCESS_KEY_ID: "nobody" })).toContain("does not know AWS_ACCESS_KEY_ID");
  expect(await refusal(bucket, { AWS_SECRET_ACCESS_KEY: "" })).toContain("Set both");
  expect(await refusal(bucket, { AWS_ENDPOINT_URL: "s3.test" })).toContain("AWS_ENDPOINT_URL must look like");
  expect(await refusal("s3://no-such-bucket")).toContain("there is no such bucket");
  expect(await refusal(`file://${shared}/unmounted`)).toContain("there is no folder");
  for (const url of [`s3://key:${secret}@bucket`, "s3://", `${bucket}/a/../b`, `${bucket}//a`, "file://a/b", "gs://b"])
    expect(await refusal(url)).toMatch(/^Error: DROVER_BLOB_URL must look like [^@]*$/);
});

describe("against what Amazon's S3 is documented to do", () => {
  // A busy machine must not pass for a silent server, nor make callers give up on a probe that is still under way.
  beforeEach(() => lowering({ s3SilenceMs: 60_000, s3GlanceMs: 60_000, s3ProbeMs: 60_000 })[Symbol.dispose]);

  async function mock(answer: (request: IncomingMessage, response: ServerResponse, count: number) => void) {
    let count = 0;
    const server = createServer((request, response) => answer(request.resume(), response, ++count));
    await once(server.listen(0, "127.0.0.1"), "listening");
    const AWS_ENDPOINT_URL = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return {
      blobs: s3Blobs({ bucket: "bucket", prefix: "" }, { ...s3.env, AWS_ENDPOINT_URL }),
      count: () => count,
      [Symbol.dispose]: () => server.close().closeAllConnections(),
    };
  }
  const error = (code: string) => `<?xml version="1.0"?><Error><Code>${code}</Code><Message>No.</Message></Error>`;

  test("a copy that fails inside a 200 is tried again", async () => {
    const copied = "<CopyObjectResult><ETag>e</ETag></CopyObjectResult>";
    using server = await mock((_, response, count) => response.end(count === 1 ? error("InternalError") : copied));
    await server.blobs.copy(newFolder(), newFolder(), digestOf(""));
    expect(server.count()).toBe(2);
  });

  test("a reply that breaks off, or falls silent, is read again", async () => {
    using _ = lowering({ s3SilenceMs });
    using server = await mock(({ url }, response, count) => {
      if (url?.includes("list-type")) return void response.end("<ListBucketResult/>");
      response.writeHead(200, { "content-length": 5 });
      if (count > 2) response.end("whole");
      else response.write("wh", () => count === 1 && response.destroy());
    });
    expect(String(await server.blobs.get(newFolder(), digestOf("whole")))).toBe("whole");
  });

  test("a folder is removed through all of its pages, even if a key has gone meanwhile", async () => {
    const removed: string[] = [];
    using server = await mock(({ method, url = "" }, response) => {
      const { pathname, searchParams } = new URL(url, "http://s3");
      if (method === "DELETE") removed.push(pathname);
      if (pathname.endsWith("/k1")) return void response.writeHead(404).end(error("NoSuchKey"));
      const page = Number(searchParams.get("continuation-token"));
      const next = page < 2 ? `<NextContinuationToken>${page + 1}</NextContinuationToken>` : "";
      response.end(`<ListBucketResult><Contents><Key>k${page}</Key></Contents>${next}</ListBucketResult>`);
    });
    await server.blobs.removeFolder(newFolder());
    expect(removed).toEqual(["/bucket/k0", "/bucket/k1", "/bucket/k2"]);
  });

  test("a bucket that is gone is an outage, not a missing blob", async () => {
    using server = await mock((_, response) => response.writeHead(404).end(error("NoSuchBucket")));
    await expect(server.blobs.get(newFolder(), digestOf(""))).rejects.toThrow(Unavailable);
    expect(server.count()).toBe(1);
  });

  test("an outage costs bounded tries, then one probe for all callers, and ends by itself", async () => {
    let isDown = true;
    using server = await mock((_, response) =>
      response.writeHead(isDown ? 503 : 200).end(isDown ? error("SlowDown") : ""),
    );
    const put = () => server.blobs.put(newFolder(), Buffer.from("x")).catch((thrown: unknown) => thrown);
    expect(await put()).toBeInstanceOf(Unavailable);
    expect(server.count()).toBe(limits.s3TriesMax);
    for (const result of await Promise.all(Array.from({ length: 50 }, put))) expect(result).toBeInstanceOf(Unavailable);
    expect(server.count()).toBe(limits.s3TriesMax + 1);
    isDown = false;
    expect(await Promise.all([put(), put()])).toEqual([digestOf("x"), digestOf("x")]);
  });

  test("only so many requests run at once", async () => {
    const open = { now: 0, most: 0 };
    using server = await mock((_, response) => {
      open.most = Math.max(open.most, ++open.now);
      setTimeout(() => response.end(String(open.now--)), 100);
    });
    const reads = Array.from({ length: 3 * limits.s3RequestsAtOnceMax }, () => server.blobs.get(newFolder(), "d"));
    await Promise.all(reads);
    expect(open.most).toBeLessThanOrEqual(limits.s3RequestsAtOnceMax);
  });
});

import { randomBytes } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { Writable } from "node:stream";
import { afterAll, expect, test } from "vitest";
import { type DownloadOptions, download } from "../../src/models/local/download.ts";
import { describeHubFile } from "../../src/models/local/hub.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { loweringLocal, type Quirks, scratchFolder, startHub } from "./hub.ts";

const content = randomBytes(3_000_000);
const outbound = createOutbound({});
afterAll(() => outbound.close());

async function setUp(quirks?: Quirks, name = "/model.gguf") {
  const hub = await startHub(content, quirks);
  const folder = await scratchFolder();
  const path = join(folder, "model.gguf");
  return {
    hub,
    files: () => readdir(folder),
    isWhole: async () => content.equals(await readFile(path)),
    fetchModel: async (options?: Partial<DownloadOptions>) =>
      download(await describeHubFile(hub.url + name, outbound.fetch), path, { fetch: outbound.fetch, ...options }),
  };
}

test.each([
  ["the hub", {}, "/model.gguf"],
  ["a mirror", { mirror: true }, "/model.gguf"],
  ["a renamed repository", {}, "/renamed/model.gguf"],
])("downloads from %s", async (_, quirks, name) => {
  const { fetchModel, files, isWhole } = await setUp(quirks, name);
  await fetchModel();
  expect(await isWhole()).toBe(true);
  expect(await files()).toEqual(["model.gguf"]);
});

test.each([false, true])("gives up on a stall and then resumes (range ignored: %s)", async (ignoreRange) => {
  const { hub, fetchModel, files, isWhole } = await setUp({ stallAfter: 100_000, ignoreRange });
  {
    using _ = loweringLocal({ downloadStallMs: 1000 });
    await expect(fetchModel()).rejects.toThrow("broke off (no data came for 1 s)");
  }
  expect(await files()).toEqual([expect.stringMatching(/\.partial$/)]);

  hub.quirks.stallAfter = undefined;
  await fetchModel();
  expect(hub.downloads).toEqual([{ range: undefined }, { range: "bytes=100000-" }]);
  expect(await isWhole()).toBe(true);
});

test("downloads that run at once all end with the one whole file", async () => {
  const { fetchModel, files, isWhole } = await setUp();
  await Promise.all([fetchModel(), fetchModel(), fetchModel()]);
  expect(await isWhole()).toBe(true);
  expect(await files()).toEqual(["model.gguf"]);
});

test("discards a file with the wrong checksum", async () => {
  const { fetchModel, files } = await setUp({ claimedSha256: "0".repeat(64) });
  await expect(fetchModel()).rejects.toThrow("does not match the hub's SHA-256");
  expect(await files()).toEqual([]);
});

test.each<[string, Quirks, string]>([
  ["has no checksum", { claimedSha256: "abc" }, "gave no size and SHA-256"],
  ["is longer than stated", { claimedBytes: 1000 }, "is longer than the 1000 bytes"],
  ["is shorter than stated", { claimedBytes: content.length + 1 }, "it ended early"],
  ["would not fit on the disk", { claimedBytes: 2 ** 52 }, "has no room for the model's"],
])("refuses a file that %s", async (_, quirks, message) => {
  const { fetchModel, files } = await setUp(quirks);
  await expect(fetchModel()).rejects.toThrow(message);
  expect(await files()).not.toContain("model.gguf");
});

test.each([true, false])("shows progress, with escape codes only on a terminal (terminal: %s)", async (isTTY) => {
  let shown = "";
  const screen = new Writable({
    write(chunk, _, done) {
      shown += chunk;
      done();
    },
  });
  const { fetchModel } = await setUp();
  await fetchModel({ progress: Object.assign(screen, { isTTY, columns: 80 }) });
  expect(shown).toContain("100% | 3 of 3 MB");
  expect(shown.includes("\x1b")).toBe(isTTY);
});

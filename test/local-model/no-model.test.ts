import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startLocalModel } from "../../src/models/local/local-model.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { type Quirks, scratchFolder, startHub } from "./hub.ts";

const remedy = /ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OLLAMA_HOST .* DROVER_LOCAL_MODEL/;

/** The machine has no programs but those that the test puts in `bin`. */
async function setUp(quirks?: Quirks) {
  const hub = await startHub(Buffer.alloc(1000), quirks);
  const [cache, bin] = [await scratchFolder(), await scratchFolder()];
  const env = { PATH: bin, XDG_CACHE_HOME: cache, HF_ENDPOINT: hub.url };
  const lines: string[] = [];
  function start(file?: string) {
    const outbound = createOutbound(env);
    const model = startLocalModel({ file, env, outbound, report: (line) => lines.push(line) });
    onTestFinished(() => model.stop().then(() => outbound.close()));
    return model;
  }
  const addProgram = (name: string) => writeFile(join(bin, name), "#!/bin/sh\n", { mode: 0o755 });
  return { hub, cache, lines, start, addProgram };
}

test("a hub that refuses is reported unasked, with what to set, and nothing is installed", async () => {
  const { cache, lines, start, addProgram } = await setUp({ status: 403 });
  await addProgram("micromamba");
  const model = start();
  await vi.waitUntil(() => lines.length > 0, { timeout: 10_000 });
  expect(lines).toEqual([expect.stringContaining("the hub answered 403")]);
  expect(lines[0]).toMatch(remedy);
  await expect(model.ready()).rejects.toThrow(remedy);
  expect(await readdir(cache)).toEqual([]);
});

test("without llama.cpp or a way to install it, gives the command and downloads nothing", async () => {
  const { hub, start } = await setUp();
  await expect(start().ready()).rejects.toThrow(/micromamba create .* -c conda-forge 'llama\.cpp=/);
  expect(hub.downloads).toEqual([]);
});

test("names a file that is missing, is not GGUF or is a folder, and leaves the hub alone", async () => {
  const { hub, cache, start } = await setUp();
  const file = join(cache, "model.gguf");
  await expect(start(file).ready()).rejects.toThrow(`${file} does not exist`);
  await writeFile(file, "<html>");
  await expect(start(file).ready()).rejects.toThrow(`${file} is not a GGUF file`);
  await expect(start(cache).ready()).rejects.toThrow(`${cache} is not a GGUF file`);
  expect(hub.paths).toEqual([]);
});

test("stop ends a download at once, and is no failure to report", async () => {
  const { hub, lines, start, addProgram } = await setUp({ stallAfter: 10 });
  await addProgram("llama-server");
  const model = start();
  await vi.waitUntil(() => hub.downloads.length > 0, { timeout: 10_000 });
  await model.stop();
  await expect(model.ready()).rejects.toThrow("was stopped");
  expect(lines).toEqual([expect.stringMatching(/^Downloading /)]);
}, 20_000);

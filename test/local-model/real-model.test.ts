/** @module-tag slow */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { findProgram } from "../../src/host/programs.ts";
import type { LocalEndpoint } from "../../src/models/local/llama-server.ts";
import { startLocalModel } from "../../src/models/local/local-model.ts";
import { defaultModel } from "../../src/models/local/model-file.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { runTrial } from "../support/real-model/trial.ts";
import { realModelFile } from "../support/real-model.ts";
import { scratchFolder, startHub } from "./hub.ts";

let realFile: string;
let PATH: string;
beforeAll(async () => {
  realFile = await realModelFile();
  const llamaServer = findProgram("llama-server", process.env);
  assert(llamaServer);
  PATH = `${dirname(llamaServer)}:/usr/bin:/bin`;
}, 900_000);

function start(file: string | undefined, variables: NodeJS.ProcessEnv = {}) {
  const env = { PATH, ...variables };
  const outbound = createOutbound(env);
  const lines: string[] = [];
  const model = startLocalModel({ file, env, outbound, report: (line) => lines.push(line) });
  onTestFinished(() => model.stop().then(() => outbound.close()));
  return { model, lines };
}

function onlyChildOf(pid: number | undefined): number {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim();
  assert.match(children, /^\d+$/);
  return Number(children);
}

/** A zombie, which a container's first process may never reap, has no command line. */
async function isRunning(pid: number): Promise<boolean> {
  return (await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "")) !== "";
}

async function statusOf({ baseUrl }: LocalEndpoint, apiKey: string): Promise<number> {
  const response = await fetch(`${baseUrl}/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${apiKey}` },
    body: JSON.stringify({ prompt: "One", max_tokens: 1 }),
  });
  await response.text();
  return response.status;
}

test("a real model calls bash and answers from its output", async () => {
  const folder = await scratchFolder();
  await writeFile(join(folder, "notes.txt"), "a note\n".repeat(23));
  const endpoint = await start(realFile).model.ready();
  const { call, answer } = await runTrial(endpoint, { task: "How many lines does notes.txt have?", folder });
  expect(call).toMatchObject({ tool: "bash", output: expect.stringMatching(/\b23\b/) });
  expect(answer).toMatch(/\b23\b/);
}, 180_000);

test("the default model is tried again after a failure, and downloaded only once", async () => {
  const hub = await startHub(await readFile(realFile), { status: 503 });
  const variables = { XDG_CACHE_HOME: await scratchFolder(), HF_ENDPOINT: `${hub.url}/` };
  const first = start(undefined, variables).model;
  await expect(first.ready()).rejects.toThrow("the hub answered 503");
  hub.quirks.status = undefined;
  await first.ready();
  await first.stop();
  expect(hub.paths[0]).toBe(`/${defaultModel.repo}/resolve/main/${defaultModel.file}`);

  hub.quirks.status = 503;
  const endpoint = await start(undefined, variables).model.ready();
  expect(await statusOf(endpoint, endpoint.apiKey)).toBe(200);
  expect(hub.downloads).toHaveLength(1);
});

test("llama-server needs its key, shows it on no command line, and inherits no provider's", async () => {
  const endpoint = await start(realFile, { OPENAI_API_KEY: "sk-not-for-llama" }).model.ready();
  expect(await statusOf(endpoint, "wrong")).toBe(401);
  const pid = onlyChildOf(process.pid);
  expect(await readFile(`/proc/${pid}/cmdline`, "utf8")).not.toContain(endpoint.apiKey);
  expect(await readFile(`/proc/${pid}/environ`, "utf8")).not.toContain("sk-not-for-llama");
});

test("a llama-server that died is started again, once for all callers, and stop ends it", async () => {
  const { model, lines } = start(realFile);
  await model.ready();
  process.kill(onlyChildOf(process.pid), "SIGKILL");
  await vi.waitUntil(() => lines.at(-1)?.includes("stopped (killed by SIGKILL)"), { timeout: 10_000 });

  const [endpoint] = await Promise.all([model.ready(), model.ready()]);
  expect(await statusOf(endpoint, endpoint.apiKey)).toBe(200);
  const pid = onlyChildOf(process.pid);
  await model.stop();
  expect(await isRunning(pid)).toBe(false);
});

test("a damaged GGUF file gives llama-server's own reason", async () => {
  const file = join(await scratchFolder(), "cut.gguf");
  await writeFile(file, (await readFile(realFile)).subarray(0, 5_000_000));
  await expect(start(file).model.ready()).rejects.toThrow(/could not load .*cut\.gguf \(.*corrupted or incomplete/);
});

test("llama-server ends when its parent is killed", async () => {
  const parent = spawn(process.execPath, [join(import.meta.dirname, "parent.ts"), realFile], { env: { PATH } });
  onTestFinished(() => void parent.kill("SIGKILL"));
  expect(String(await once(parent.stdout, "data"))).toContain("is ready");
  const pid = onlyChildOf(parent.pid);
  expect(await isRunning(pid)).toBe(true);
  parent.kill("SIGKILL");
  await expect.poll(() => isRunning(pid), { timeout: 10_000 }).toBe(false);
});

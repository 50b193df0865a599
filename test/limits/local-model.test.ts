/** @module-tag slow */
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { join } from "node:path";
import { Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { hostLimits, installProgram, runInstaller } from "../../src/host/install.ts";
import { download } from "../../src/models/local/download.ts";
import { localEmbeddingModel } from "../../src/models/local/embedding-model.ts";
import { describeHubFile } from "../../src/models/local/hub.ts";
import { localLimits } from "../../src/models/local/limits.ts";
import { startLlamaServer } from "../../src/models/local/llama-server.ts";
import { llamaCpp } from "../../src/models/local/local-model.ts";
import { showProgress } from "../../src/models/local/progress.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { loweringLocal } from "../local-model/hub.ts";
import { onLoopback } from "../support/network.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { realModelFile } from "../support/real-model.ts";

/** The limits of docs/local-model.md. */

const outbound = createOutbound(process.env);
afterAll(() => outbound.close());
const { direct: fetch } = outbound;
const hour = 3_600_000;

const sha256 = createHash("sha256").update("ab").digest("hex");
const described = { etag: sha256, "content-length": 2 };

async function hub(handle: RequestListener) {
  const listening = await onLoopback(createServer(handle));
  return { ...listening, url: `http://127.0.0.1:${listening.port}/` };
}

/** What comes of the other side's taking ten seconds less than the limit, and ten more. */
const around = (ms: number, attempt: (waitMs: number) => Promise<unknown>) =>
  Promise.all([ms - 10_000, ms + 10_000].map((waitMs) => attempt(waitMs).then(() => "in time", String)));

describe.concurrent("the hub", () => {
  test("hubAnswerMs: in time, and late", async () => {
    const outcomes = await around(localLimits.hubAnswerMs, async (waitMs) => {
      using slow = await hub(
        (_, response) => void setTimeout(waitMs).then(() => response.writeHead(200, described).end()),
      );
      await describeHubFile(slow.url, fetch);
    });
    expect(outcomes).toEqual(["in time", expect.stringMatching(/cannot be reached .*timeout/)]);
  });

  test("downloadStallMs: in time, and late", async () => {
    const outcomes = await around(localLimits.downloadStallMs, async (waitMs) => {
      using slow = await hub((_, response) =>
        response.write("a", () => void setTimeout(waitMs).then(() => response.end("b"))),
      );
      await download({ url: slow.url, bytes: 2, sha256 }, join(scratchFolder(), "model"), { fetch });
    });
    expect(outcomes).toEqual(["in time", expect.stringContaining("no data came for 60 s")]);
  });

  test("hubRedirectsMax: that many are followed, and no more", async () => {
    using moved = await hub(({ url }, response) => {
      const left = Number(url.slice(1));
      response.writeHead(left ? 307 : 200, left ? { location: `/${left - 1}` } : described).end();
    });
    expect(await describeHubFile(moved.url + localLimits.hubRedirectsMax, fetch)).toMatchObject({ sha256 });
    await expect(describeHubFile(moved.url + (localLimits.hubRedirectsMax + 1), fetch)).rejects.toThrow("more than 5");
  });

  test("progressLineMs: lines come by themselves, that far apart", async () => {
    const at: number[] = [];
    const log = new Writable({
      write(chunk, _, done) {
        if (String(chunk).includes("MB")) at.push(performance.now());
        done();
      },
    });
    const progress = await showProgress(log, 0, 1e6);
    await until(() => at.length === 3).finally(() => progress.stop());
    expect(Math.min(at[1] - at[0], at[2] - at[1])).toBeGreaterThan(localLimits.progressLineMs * 0.9);
  });
});

test("installMs: an installer is ended then", async () => {
  const env = { PATH: process.env.PATH, XDG_CACHE_HOME: scratchFolder() };
  const install = () => runInstaller({ script: "sleep 2", args: [] }, "slow", env);
  expect(await install()).toBeUndefined();
  using restore = new DisposableStack();
  restore.adopt({ ...hostLimits }, (real) => Object.assign(hostLimits, real));
  Object.assign(hostLimits, { installMs: 600 });
  expect(await install()).toBe("not done after 0.01 minutes");
});

async function llama(program: string, file: string, look = fetch) {
  const stop = new AbortController();
  const { endpoint, ended } = await startLlamaServer({
    program,
    file,
    env: process.env,
    fetch: look,
    signal: stop.signal,
  });
  return {
    endpoint,
    async [Symbol.asyncDispose]() {
      stop.abort();
      await ended;
    },
  };
}

describe("a program in llama-server's place", () => {
  function program(script: string): string {
    const path = join(scratchFolder(), "llama-server");
    writeFileSync(path, `#!${process.execPath}\n${script}`, { mode: 0o755 });
    return path;
  }

  const loadingFor = (ms: number) =>
    program(`const port = process.argv[process.argv.indexOf("--port") + 1];
      setTimeout(() => require("http").createServer((_, response) => response.end()).listen(port, "127.0.0.1"), ${ms});`);

  test("loadMs, loadPollMs: it is asked at that interval until it has loaded, or the time is up", async () => {
    const at: number[] = [];
    await using _loaded = await llama(
      loadingFor(2000),
      "a",
      (...given) => (at.push(performance.now()), fetch(...given)),
    );
    expect(at.length).toBeGreaterThan(1);
    expect(at.at(-1) - at[0]).toBeGreaterThan((at.length - 1) * localLimits.loadPollMs * 0.9);
    using _ = loweringLocal({ loadMs: 1000 });
    await expect(llama(loadingFor(hour), "a")).rejects.toThrow("did not load a in 1 s");
  });

  test.for([
    [0, "(error: cause)"],
    [1, "(last)"],
  ] as const)("logCharsMax: with %i more in the log, a failure is explained as %s", async ([more, cause]) => {
    const log = `${"error: cause\n".padEnd(localLimits.logCharsMax + more - 5, ".")}\nlast`;
    const failing = program(`process.stderr.write(${JSON.stringify(log)}); process.exitCode = 1;`);
    await expect(llama(failing, "a")).rejects.toThrow(cause);
  });
});

describe("llama-server", () => {
  let start: () => ReturnType<typeof llama>;
  beforeAll(async () => {
    const file = await realModelFile();
    start = async () => llama(await installProgram(llamaCpp, process.env, console.log), file);
  }, 900_000);

  /** The prompt is one token, repeated. */
  async function complete({ endpoint }, token: number, length: number, more = {}) {
    const body = JSON.stringify({ prompt: Array(length).fill(token), ignore_eos: true, ...more });
    const headers = { authorization: `Bearer ${endpoint.apiKey}` };
    return (await fetch(`${endpoint.baseUrl}/completions`, { method: "POST", headers, body })).json();
  }

  test("contextTokens, replyTokensMax: a prompt must leave room for a token, and a reply ends there", async () => {
    using _ = loweringLocal({ contextTokens: 256, replyTokensMax: 3 });
    await using server = await start();
    expect(await complete(server, 100, 255, { max_tokens: 1 })).toMatchObject({ usage: { prompt_tokens: 255 } });
    expect(await complete(server, 100, 256)).toMatchObject({ error: { type: "exceed_context_size_error" } });
    expect(await complete(server, 100, 10)).toMatchObject({ usage: { completion_tokens: 3 } });
  });

  // A token of this model takes 40 KiB, so three prompts of 20 fit in 4 MiB, and only one in 1.
  test.for([
    [4, 19],
    [1, 0],
  ])("promptCacheMegabytes: with %i, %i tokens of a prompt outlast two others", async ([megabytes, cached]) => {
    using _ = loweringLocal({ contextTokens: 256, promptCacheMegabytes: megabytes });
    await using server = await start();
    for (const token of [100, 200, 300]) await complete(server, token, 20, { max_tokens: 1 });
    expect(await complete(server, 100, 20, { max_tokens: 1 })).toMatchObject({ timings: { cache_n: cached } });
  });

  test("embeddingTokens: the last word that is read counts, and the next does not", { timeout: 900_000 }, async () => {
    const options = { env: process.env, outbound, say: console.log };
    await using model = localEmbeddingModel("sentence-transformers/all-MiniLM-L6-v2", options);
    // A token opens the text and one closes it, and llama-server needs room for one more.
    const read = localLimits.embeddingTokens - 3;
    const texts = [read - 1, read].flatMap((before) => ["cat", "dog"].map((word) => "a ".repeat(before) + word));
    const [cat, dog, lateCat, lateDog] = await model.embed(texts, new AbortController().signal);
    expect(cat).not.toEqual(dog);
    expect(lateCat).toEqual(lateDog);
  });
});

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { installProgram } from "../../src/host/install.ts";
import { cacheDir } from "../../src/host/programs.ts";
import { download } from "../../src/models/local/download.ts";
import { describeHubFile, hubUrl } from "../../src/models/local/hub.ts";
import { localLimits } from "../../src/models/local/limits.ts";
import { llamaCpp } from "../../src/models/local/local-model.ts";
import { createOutbound, type Fetch } from "../../src/net/fetch.ts";
import { convert } from "./real-model/convert.ts";

export type RealModelSize = "135M" | "360M" | "1.7B";

/**
 * The path of a small real model that calls tools. The first call on a machine downloads and converts it, and installs
 * llama.cpp, both under `cacheDir(process.env)`.
 */
export async function realModelFile(size: RealModelSize = "360M"): Promise<string> {
  const name = `SmolLM2-${size}-Instruct`;
  const folder = join(cacheDir(process.env), "test-models", name);
  // A change to the converter or the template makes a new file.
  const recipe = createHash("sha256").update(["convert.ts", "gguf.ts", "chat-template.jinja"].map(source).join(""));
  const path = join(folder, recipe.digest("hex").slice(0, 12), `${name}.gguf`);
  await Promise.all([
    installProgram(llamaCpp, process.env, console.error),
    existsSync(path) || build(`HuggingFaceTB/${name}`, join(folder, "model.safetensors"), path),
  ]);
  return path;
}

async function build(repo: string, weightsPath: string, path: string): Promise<void> {
  const outbound = createOutbound(process.env);
  const { fetch } = outbound;
  const url = (file: string) => hubUrl({ repo, file }, process.env);
  // Test workers may convert at the same time.
  const draft = `${weightsPath}.${randomUUID()}.draft`;
  try {
    const config = await fetchJson(url("config.json"), fetch);
    const tokenizer = await fetchJson(url("tokenizer.json"), fetch);
    if (!existsSync(weightsPath)) {
      const weights = await describeHubFile(url("model.safetensors"), fetch);
      await download(weights, weightsPath, { fetch, progress: process.stderr });
    }
    await convert({ weightsPath, config, tokenizer, chatTemplate: source("chat-template.jinja") }, draft);
    await mkdir(dirname(path), { recursive: true });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
    await outbound.close();
  }
}

async function fetchJson(url: string, fetch: Fetch): Promise<unknown> {
  const response = await fetch(url, { signal: AbortSignal.timeout(localLimits.downloadStallMs) });
  assert(response.ok, `the hub answered ${response.status} for ${url}`);
  return response.json();
}

function source(file: string): string {
  return readFileSync(join(import.meta.dirname, "real-model", file), "utf8");
}

if (import.meta.main) console.log(await realModelFile());

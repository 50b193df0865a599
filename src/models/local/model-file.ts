import { existsSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { join, resolve } from "node:path";
import { cacheDir } from "../../host/programs.ts";
import type { Fetch } from "../../net/fetch.ts";
import { describeHubFile, type HubFile, type HubName, hubUrl } from "./hub.ts";

/** docs/local-model.md gives the reasons for this choice. */
export const defaultModel: HubName = {
  repo: "ggml-org/Qwen3-4B-Instruct-2507-Q8_0-GGUF",
  file: "qwen3-4b-instruct-2507-q8_0.gguf",
};

export interface ModelFile {
  readonly path: string;
  /** Present when the file has yet to be downloaded. */
  readonly source?: HubFile;
}

/** Establishes, cheaply, that the named file or else the default model can be had. */
export async function locateModel(
  named: string | undefined,
  env: NodeJS.ProcessEnv,
  fetch: Fetch,
  signal: AbortSignal,
): Promise<ModelFile> {
  if (named) {
    const path = resolve(named);
    if (!existsSync(path)) throw new Error(`${path} does not exist`);
    if (!(await isGguf(path))) throw new Error(`${path} is not a GGUF file`);
    return { path };
  }
  const path = join(cacheDir(env), "models", defaultModel.file);
  if (existsSync(path)) return { path };
  return { path, source: await describeHubFile(hubUrl(defaultModel, env), fetch, signal) };
}

async function isGguf(path: string): Promise<boolean> {
  // Opening a named pipe would wait for ever.
  if (!statSync(path).isFile()) return false;
  await using file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(4));
  return buffer.toString() === "GGUF";
}

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { cacheDir } from "../../host/programs.ts";
import type { Fetch, Outbound } from "../../net/fetch.ts";
import { describeProblem } from "../../protocol/errors.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { bertFiles, convertBert } from "./bert.ts";
import { download } from "./download.ts";
import { describeHubFile, hubUrl } from "./hub.ts";
import { localLimits } from "./limits.ts";
import { locateModel } from "./model-file.ts";
import { megabytes } from "./progress.ts";

export interface EmbeddingOptions {
  readonly env: NodeJS.ProcessEnv;
  readonly outbound: Outbound;
  readonly say: (line: string) => void;
}

/** The GGUF file for `id`, which is the path of one or a model on the hub. That is fetched and converted once. */
export async function embeddingFile(id: string, options: EmbeddingOptions, signal: AbortSignal): Promise<string> {
  const { env, say } = options;
  const { fetch } = options.outbound;
  if (id.endsWith(".gguf")) return (await locateModel(id, env, fetch, signal)).path;
  const path = join(cacheDir(env), "models", `${id}.gguf`);
  if (existsSync(path)) return path;

  const url = (file: string) => hubUrl({ repo: id, file }, env);
  const source = await describeHubFile(url("model.safetensors"), fetch, signal);
  const fetched = Object.keys(bertFiles.shape).map(async (file) => [file, await fetchJson(url(file), fetch, signal)]);
  const { data: files, error } = bertFiles.safeParse(Object.fromEntries(await Promise.all(fetched)));
  if (error) throw new Error(`it is not a BERT model that Drover can convert (${describeProblem(error, id)})`);

  say(`Downloading ${source.url} (${megabytes(source.bytes)} MB), once, to ${path}.`);
  const weights = `${path}.safetensors`;
  // Another process may be converting too.
  const draft = `${path}.${randomUUID()}.draft`;
  try {
    if (!existsSync(weights)) await download(source, weights, { fetch, signal });
    await convertBert(files, weights, draft);
    await rename(draft, path);
    await rm(weights, { force: true });
  } finally {
    await rm(draft, { force: true });
  }
  return path;
}

async function fetchJson(url: string, fetch: Fetch, stop: AbortSignal): Promise<unknown> {
  const response = await fetch(url, { signal: AbortSignal.any([stop, timeoutSignal(localLimits.hubAnswerMs)]) });
  if (!response.ok) throw new Error(`the hub answered ${response.status} for ${url}`);
  return response.json();
}

import { installProgram, type ProgramSource } from "../../host/install.ts";
import type { Outbound } from "../../net/fetch.ts";
import { download } from "./download.ts";
import { type LlamaServer, type LocalEndpoint, startLlamaServer } from "./llama-server.ts";
import { locateModel } from "./model-file.ts";
import { megabytes } from "./progress.ts";

export interface LocalModelOptions {
  /** A GGUF file to run in place of the default model. */
  readonly file?: string;
  readonly env: NodeJS.ProcessEnv;
  readonly outbound: Outbound;
  readonly report: (line: string) => void;
  /** Where to draw a download's progress. */
  readonly progress?: NodeJS.WritableStream;
}

export interface LocalModel {
  /** Call before every request: it starts the model again if it is down, with a new port and key. */
  ready(): Promise<LocalEndpoint>;
  stop(): Promise<void>;
}

// Left to choose, conda may take a CUDA build of several gigabytes.
export const llamaCpp: ProgramSource = { program: "llama-server", conda: "llama.cpp=*=cpu*" };

const remedy =
  "Start the server again with ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OLLAMA_HOST set to use a provider, " +
  "or with DROVER_LOCAL_MODEL set to the path of a GGUF file.";

/** Returns at once, and fetches and starts the model in the background. */
export function startLocalModel(options: LocalModelOptions): LocalModel {
  const stopping = new AbortController();
  const { signal } = stopping;
  let current: Promise<LlamaServer> | undefined;
  let gone = Promise.resolve();

  function ensure(): Promise<LlamaServer> {
    if (current) return current;
    current = launch(options, signal).catch((cause: Error) => {
      signal.throwIfAborted();
      throw new Error(`No local model can run: ${cause.message}\n${remedy}`, { cause });
    });
    gone = current
      .then(async ({ ended }) => `The local model stopped (${await ended}). The next request starts it again.`)
      .catch((error: Error) => error.message)
      .then((news) => {
        current = undefined;
        if (!signal.aborted) options.report(news);
      });
    return current;
  }

  void ensure();
  return {
    async ready() {
      signal.throwIfAborted();
      return (await ensure()).endpoint;
    },
    async stop() {
      stopping.abort(new Error("The local model was stopped."));
      await gone;
    },
  };
}

async function launch(options: LocalModelOptions, signal: AbortSignal): Promise<LlamaServer> {
  const { env, outbound, report, progress } = options;
  // Each of the model and llama.cpp is large, so neither is fetched unless the other can be had.
  const { path, source } = await locateModel(options.file, env, outbound.fetch, signal);
  const program = await installProgram(llamaCpp, env, report, signal);
  if (source) {
    report(`Downloading ${source.url} (${megabytes(source.bytes)} MB), once, to ${path}.`);
    await download(source, path, { fetch: outbound.fetch, signal, progress });
  }
  const server = await startLlamaServer({ program, file: path, env, fetch: outbound.direct, signal });
  report(`The local model ${server.endpoint.id} is ready.`);
  return server;
}

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { availableParallelism } from "node:os";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import getPort from "get-port";
import type { Fetch } from "../../net/fetch.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { localLimits } from "./limits.ts";

export interface LocalEndpoint {
  /** Ends in `/v1`. */
  readonly baseUrl: string;
  readonly apiKey: string;
  readonly id: string;
}

export interface LlamaServer {
  readonly endpoint: LocalEndpoint;
  /** Resolves, once the process is gone, to how it ended. */
  readonly ended: Promise<string>;
}

interface LlamaOptions {
  readonly program: string;
  readonly file: string;
  readonly env: NodeJS.ProcessEnv;
  readonly fetch: Fetch;
  /** Ends the process, during the start or after it. */
  readonly signal: AbortSignal;
  readonly purpose?: "chat" | "embedding";
}

const host = "127.0.0.1";

/** Resolves once the model is loaded. If it rejects, no process is left. */
export async function startLlamaServer(options: LlamaOptions): Promise<LlamaServer> {
  const { program, file, env, fetch, signal } = options;
  const port = await getPort({ host });
  const origin = `http://${host}:${port}`;
  const endpoint = { baseUrl: `${origin}/v1`, apiKey: randomBytes(32).toString("hex"), id: basename(file, ".gguf") };
  signal.throwIfAborted();

  // setpriv has the kernel kill llama-server when this process ends, however it ends.
  const child = spawn("setpriv", ["--pdeathsig", "KILL", program, ...llamaArguments(options, endpoint.id, port)], {
    // Any user can read a command line, so the key goes in the environment.
    env: { PATH: env.PATH, LD_LIBRARY_PATH: env.LD_LIBRARY_PATH, LLAMA_API_KEY: endpoint.apiKey },
    stdio: ["ignore", "ignore", "pipe"],
    signal,
    killSignal: "SIGKILL",
  });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    log = (log + text).slice(-localLimits.logCharsMax);
  });
  child.on("error", (error) => {
    log = error.message;
  });
  let ending: string | undefined;
  const ended = new Promise<string>((resolve) => {
    child.once("close", (status, killedBy) => {
      ending = killedBy ? `killed by ${killedBy}` : (complaintIn(log) ?? `status ${status}`);
      resolve(ending);
    });
  });

  const deadline = timeoutSignal(localLimits.loadMs);
  while (!(await isHealthy(origin, fetch, deadline))) {
    if (ending) throw new Error(`llama-server could not load ${file} (${ending})`);
    if (deadline.aborted) {
      child.kill("SIGKILL");
      await ended;
      throw new Error(`llama-server did not load ${file} in ${localLimits.loadMs / 1000} s`);
    }
    await sleep(localLimits.loadPollMs);
  }
  return { endpoint, ended };
}

function llamaArguments({ file, purpose = "chat" }: LlamaOptions, id: string, port: number): string[] {
  const { contextTokens, replyTokensMax, promptCacheMegabytes, embeddingTokens } = localLimits;
  const own = {
    chat: [
      ["--jinja"],
      ["--ctx-size", contextTokens],
      ["--predict", replyTokensMax],
      ["--cache-ram", promptCacheMegabytes],
    ],
    embedding: [
      ["--embedding"],
      ["--ctx-size", embeddingTokens],
      ["--batch-size", embeddingTokens],
      ["--ubatch-size", embeddingTokens],
      ["--cache-ram", 0],
      // Indexing is background work, and leaves half of the machine to the rest.
      ["--threads", Math.ceil(availableParallelism() / 2)],
    ],
  };
  const all = [
    ["--model", file],
    ["--alias", id],
    ["--host", host],
    ["--port", port],
    // One request at a time has the whole context and every core. The others wait in llama-server's queue.
    ["--parallel", 1],
    ["--no-webui", "--no-slots"],
    ...own[purpose],
  ];
  return all.flat().map(String);
}

async function isHealthy(origin: string, fetch: Fetch, signal: AbortSignal): Promise<boolean> {
  const response = await fetch(`${origin}/health`, { method: "HEAD", signal }).catch(() => undefined);
  return response?.ok === true;
}

/** The first error is the cause. Those after it only say that loading failed. */
function complaintIn(log: string): string | undefined {
  const lines = log.split("\n").filter((line) => line.trim());
  return (lines.find((line) => /\berror\b/i.test(line)) ?? lines.at(-1))?.trim();
}

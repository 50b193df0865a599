import { aborted } from "node:util";
import { z } from "zod";
import { installProgram } from "../../host/install.ts";
import { type EmbeddingOptions, embeddingFile } from "./embedding-file.ts";
import { localLimits } from "./limits.ts";
import { type LlamaServer, startLlamaServer } from "./llama-server.ts";
import { llamaCpp } from "./local-model.ts";

export interface LocalEmbeddingModel extends AsyncDisposable {
  /** Starts the model if it is down. The signal ends the wait for that, but not the start itself. */
  embed(texts: readonly string[], signal: AbortSignal): Promise<number[][]>;
}

const tokenized = z.object({ tokens: z.array(z.int()) });
const embedded = z.object({ data: z.tuple([z.object({ embedding: z.array(z.number()) })]) });

/** An embedding model in a llama-server of its own. */
export function localEmbeddingModel(id: string, options: EmbeddingOptions): LocalEmbeddingModel {
  const { env, outbound, say } = options;
  const stopping = new AbortController();
  let current: Promise<LlamaServer> | undefined;
  let gone = Promise.resolve();

  async function launch(signal: AbortSignal): Promise<LlamaServer> {
    const file = await embeddingFile(id, options, signal);
    const program = await installProgram(llamaCpp, env, say, signal);
    return startLlamaServer({ program, file, env, fetch: outbound.direct, signal, purpose: "embedding" });
  }

  function ensure(): Promise<LlamaServer> {
    if (current) return current;
    current = launch(stopping.signal);
    const forget = () => {
      current = undefined;
    };
    gone = current.then(({ ended }) => ended).then(forget, forget);
    return current;
  }

  async function post(path: string, body: object, signal: AbortSignal): Promise<unknown> {
    signal.throwIfAborted();
    const givenUp = aborted(signal, body).then(() => Promise.reject(signal.reason));
    const { endpoint } = await Promise.race([ensure(), givenUp]);
    const headers = { authorization: `Bearer ${endpoint.apiKey}`, "content-type": "application/json" };
    const request = { method: "POST", headers, body: JSON.stringify(body), signal };
    const response = await outbound.api.direct(new URL(path, endpoint.baseUrl), request);
    if (!response.ok) throw new Error(`llama-server answered ${response.status}: ${await response.text()}`);
    return response.json();
  }

  async function embedOne(content: string, signal: AbortSignal): Promise<number[]> {
    const { tokens } = tokenized.parse(
      await post("/tokenize", { content, add_special: true, parse_special: false }, signal),
    );
    // llama-server refuses what is too long. The last token stays, as it closes the text.
    const input = [...tokens.slice(0, -1).slice(0, localLimits.embeddingTokens - 2), ...tokens.slice(-1)];
    return embedded.parse(await post("/v1/embeddings", { input }, signal)).data[0].embedding;
  }

  return {
    async embed(texts, signal) {
      const vectors = [];
      // One at a time, so that a query waits behind one chunk and not a whole batch.
      for (const text of texts) vectors.push(await embedOne(text, signal));
      return vectors;
    },
    async [Symbol.asyncDispose]() {
      stopping.abort();
      await gone;
    },
  };
}

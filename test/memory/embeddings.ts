import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { onLoopback } from "../support/network.ts";

const topics = [/cat|kitten/, /car\b|vehicle/, /./];

/** An embedding provider in OpenAI's and Gemini's formats. It knows two topics, and can be made to misbehave. */
export async function scriptedEmbeddings() {
  const script = {
    /** Every text that it was asked to embed. */
    seen: [] as string[],
    /** The reason to refuse a request, if any. */
    refuse: (_texts: string[], _key?: string): string | false => false,
    silent: false,
    extraDimensions: 0,
  };
  const vectorOf = (text: string) => [
    ...topics.map((_, index) => Number(topics.findIndex((topic) => topic.test(text)) === index)),
    ...Array.from({ length: script.extraDimensions }, () => 0),
  ];
  async function answer(request: IncomingMessage, response: ServerResponse) {
    const body = await json(request);
    const texts = body.input ?? (body.requests ?? [body]).map(({ content }) => content.parts[0].text);
    script.seen.push(...texts);
    if (script.silent) return;
    const message = script.refuse(texts, request.headers.authorization);
    const vectors = texts.map(vectorOf);
    const reply = body.input
      ? { data: vectors.map((embedding) => ({ embedding })) }
      : { embedding: { values: vectors[0] }, embeddings: vectors.map((values) => ({ values })) };
    response.writeHead(message ? 400 : 200, { "content-type": "application/json" });
    response.end(JSON.stringify(message ? { error: { message } } : reply));
  }
  const server = await onLoopback(createServer((request, response) => void answer(request, response)));
  const config = { provider: "openai-compatible", id: "topics", base_url: `http://127.0.0.1:${server.port}` };
  return Object.assign(script, server, { config });
}

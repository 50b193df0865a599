import { describe, expect, onTestFinished, test, vi } from "vitest";
import { type ModelEntry, providerSecrets, resolveModel } from "../../src/models/endpoints.ts";
import { classify } from "../../src/models/errors.ts";
import { callSettings, connect } from "../../src/models/providers.ts";
import { ReplyBuilder } from "../../src/models/reply.ts";
import { bedrock } from "../support/scripted/bedrock.ts";
import { chat } from "../support/scripted/openai.ts";
import type { Json } from "../support/scripted/shapes.ts";

/** What vendors are known to send and to want, through the real provider libraries and with no server. */

const keys = { ANTHROPIC_API_KEY: "k", OPENAI_API_KEY: "k", GEMINI_API_KEY: "k" };
const aws = { AWS_REGION: "eu-west-1", AWS_ACCESS_KEY_ID: "AKIDUSUAL", AWS_SECRET_ACCESS_KEY: "usual" };
const entries = {
  anthropic: { provider: "anthropic", id: "claude-sonnet-4-6" },
  openai: { provider: "openai", id: "gpt-5" },
  gemini: { provider: "gemini", id: "gemini-flash-latest" },
  bedrock: { provider: "bedrock", id: "eu.anthropic.claude-sonnet-4-6" },
  chat: { provider: "openai-compatible", id: "own", base_url: "http://models.test/v1" },
} as const;

const resolved = (main: ModelEntry, env = {}) =>
  resolveModel("main", { models: { main }, routes: {}, env: { ...keys, ...aws, ...env } });

async function ask(entry: ModelEntry, response = new Response("", { status: 500 }), { env = {}, settings = {} } = {}) {
  const resolution = resolved(entry, env);
  if (resolution.type !== "endpoint") throw new Error(JSON.stringify(resolution));
  const sent: Json = {};
  const model = await connect(resolution.endpoint, async (url, init) => {
    Object.assign(sent, { url, headers: new Headers(init?.headers), body: JSON.parse(init?.body as string) });
    return response;
  });
  const reply = new ReplyBuilder(() => {});
  try {
    const { stream } = await model.doStream({
      prompt: [{ role: "user", content: [{ type: "text", text: "go" }] }],
      ...callSettings(resolution.endpoint, settings, null),
    });
    for await (const part of stream) reply.add(part);
    const outcome = reply.outcome();
    return { sent, end: outcome.ok ? outcome.ending : outcome.error.kind };
  } catch (thrown) {
    const error = classify(thrown, 0);
    return { sent, end: error.kind, waitMs: error.retry_after_ms };
  }
}

const refusal = (status: number, message: string, { headers = {}, ...more }: Json = {}) =>
  Response.json(
    { type: "error", message, error: { type: "error", status: "ERROR", code: status, message, ...more } },
    { status, headers },
  );

test.each([
  ["anthropic", 400, "You have reached your specified API usage limits.", "billing"],
  ["anthropic", 429, "This request would exceed your account's monthly spend limit.", "billing"],
  ["anthropic", 400, "input length and `max_tokens` exceed context limit: 150000 + 64000 > 200000", "context_overflow"],
  ["openai", 429, "Request too large for gpt-5 on tokens per min (TPM): Limit 30000", "context_overflow"],
  ["openai", 429, "Rate limit reached for gpt-5 on tokens per min (TPM): Limit 30000", "rate_limited"],
  ["gemini", 400, "API key not valid. Please pass a valid API key.", "misconfigured"],
  ["bedrock", 400, "Invocation of model ID x with on-demand throughput isn’t supported.", "misconfigured"],
  ["bedrock", 429, "Too many tokens, please wait before trying again.", "rate_limited"],
  ["chat", 400, "This model's maximum prompt length is 131072", "context_overflow"],
  ["chat", 400, "Please reduce the length of the messages or completion.", "context_overflow"],
  ["chat", 400, "Your request exceeded model token limit: 262144", "context_overflow"],
  ["chat", 308, "", "misconfigured"],
] as const)("%s answering %i %j is %s", async (vendor, status, message, kind) => {
  expect((await ask(entries[vendor], refusal(status, message))).end).toBe(kind);
});

test.each([
  [{ details: [{ "@type": "type.googleapis.com/google.rpc.RetryInfo", retryDelay: "37.5s" }] }, 37_500],
  [{ headers: { "retry-after": "Thu, 01 Jan 1970 00:00:09 GMT" } }, 9000],
  [{ headers: { "retry-after": "2", "retry-after-ms": "1200" } }, 1200],
  [{ headers: { "retry-after": "0" } }, undefined],
])("a 429 with %j asks for a wait of %s ms", async (more, waitMs) => {
  expect(await ask(entries.gemini, refusal(429, "later", more))).toMatchObject({ end: "rate_limited", waitMs });
});

describe("a reply that has begun", () => {
  const ending = {
    chat: (last: Json) =>
      [...chat.write({ text: "Half" }, "").events, last].map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""),
    bedrock: (last: Json) =>
      Buffer.concat(
        [...bedrock.write({ text: "Half" }, "").events, last].flatMap((event) => bedrock.frame?.(event) ?? []),
      ),
  };
  const finish = (finish_reason: string) => ({ choices: [{ delta: {}, finish_reason }] });
  const stop = (stopReason: string) => ({ messageStop: { stopReason } });

  test.each([
    ["chat", finish("eos"), "complete"],
    ["chat", finish("error"), "unavailable"],
    ["chat", finish("abort"), "unavailable"],
    ["chat", finish("insufficient_system_resource"), "unavailable"],
    ["chat", finish("model_length"), "cut"],
    ["chat", { error: { code: 402, message: "Add credits" } }, "billing"],
    ["bedrock", stop("model_context_window_exceeded"), "cut"],
    ["bedrock", stop("malformed_tool_use"), "unavailable"],
    ["bedrock", { modelStreamErrorException: { message: "Retry your request" } }, "unavailable"],
  ] as const)("on %s and ends with %j is %s", async (vendor, last, end) => {
    expect((await ask(entries[vendor], new Response(ending[vendor](last)))).end).toBe(end);
  });
});

describe("Bedrock", () => {
  const own = { ...entries.bedrock, access_key_id_env: "OWN_ID", secret_access_key_env: "OWN_SECRET" };

  test("with keys of its own takes nothing that was meant for S3, nor any other key", async () => {
    const others = { AWS_ENDPOINT_URL: "http://s3.test", AWS_SESSION_TOKEN: "t", AWS_BEARER_TOKEN_BEDROCK: "b" };
    for (const [name, value] of Object.entries(others)) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const env = { ...others, OWN_ID: "AKIDOWN", OWN_SECRET: "own-secret" };
    const { sent } = await ask(own, undefined, { env });
    expect(new URL(sent.url).origin).toBe("https://bedrock-runtime.eu-west-1.amazonaws.com");
    expect(sent.headers.get("authorization")).toContain("Credential=AKIDOWN/");
    expect(sent.headers.has("x-amz-security-token")).toBe(false);
    expect(providerSecrets({ models: { own }, env })).toContain("own-secret");
  });

  test("does not turn to the usual keys when those that it names are missing", () => {
    expect(resolved(own)).toMatchObject({ reason: expect.stringContaining("set OWN_ID and OWN_SECRET.") });
    expect(resolved({ ...entries.bedrock, api_key_env: "OWN" })).toMatchObject({
      reason: expect.stringContaining("set OWN."),
    });
  });

  test.each([
    ["us.anthropic.claude-sonnet-4-6", "high", 32_000],
    ["us.anthropic.claude-haiku-4-5-20251001-v1:0", undefined, 32_000],
    // Its limit is 64,000, of which the library gives 60% to thinking.
    ["us.anthropic.claude-haiku-4-5-20251001-v1:0", "high", 38_400 + 4096],
    ["anthropic.claude-3-haiku-20240307-v1:0", undefined, undefined],
    ["amazon.nova-pro-v1:0", undefined, undefined],
  ])("bedrockOutputTokens: lets %s with the effort %s write %s tokens", async (id, type, tokens) => {
    const { sent } = await ask({ provider: "bedrock", id }, undefined, { settings: type ? { effort: { type } } : {} });
    expect(sent.body.inferenceConfig?.maxTokens).toBe(tokens);
  });
});

test.each([
  ["gpt-5", "max_completion_tokens"],
  ["gpt-oss-20b", "max_tokens"],
])("on Chat Completions, the limit of %s is called %s", async (id, name) => {
  const { sent } = await ask({ ...entries.chat, id, max_output_tokens: 900 });
  expect(Object.keys(sent.body).filter((key) => sent.body[key] === 900)).toEqual([name]);
});

test("an Azure deployment of any name gets its effort, and is asked for its reasoning", async () => {
  const entry = { provider: "azure", id: "prod", base_url: "https://azure.test" } as const;
  const { sent } = await ask(entry, undefined, { settings: { effort: { type: "high" } } });
  expect(sent.body).toMatchObject({ reasoning: { effort: "high" }, include: ["reasoning.encrypted_content"] });
});

test.each([
  ["box", "http://box:11434/v1"],
  [":8000", "http://127.0.0.1:8000/v1"],
  ["[::1]", "http://[::1]:11434/v1"],
  ["box/ollama", "http://box:11434/ollama/v1"],
  ["https://box/v1/", "https://box/v1"],
])("OLLAMA_HOST=%s is %s", (OLLAMA_HOST, baseUrl) => {
  expect(resolved({ provider: "ollama", id: "x" }, { OLLAMA_HOST })).toMatchObject({ endpoint: { baseUrl } });
});

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { resolveModel } from "../../src/models/endpoints.ts";
import { scratchFolder } from "../support/processes.ts";

async function load(content) {
  const file = join(scratchFolder(), "drover.yaml");
  writeFileSync(file, content);
  return (await loadConfig(file, "", {})).config;
}

const clean = "models:\n  main:\n    provider: ollama\n    id: qwen3\n";

test.each([
  ["a BOM and CRLF", `\ufeff${clean.replaceAll("\n", "\r\n")}`],
  ["markers, comments and no last newline", `---\n# mine\n${clean.trimEnd()}  # here`],
  ["a section that is commented out", `${clean}limits:\n  # steps_per_turn: 5\n`],
  ["JSON", JSON.stringify({ models: { main: { provider: "ollama", id: "qwen3" } } })],
])("a file with %s reads as the clean one", async (_, content) => {
  expect(await load(content)).toEqual({ ...(await load(clean)), folder: expect.any(String) });
});

test.each([
  [clean.replace("provider", "provdier"), "line 3: models.main.provdier: is not a known key. Did you mean provider?"],
  [`${clean}    baseURL: x\n`, "line 5: models.main.baseURL: is not a known key. Did you mean base_url?"],
  [`${clean}limits:\n  steps_per_turn: many\n`, "line 6: limits.steps_per_turn: expected number, received string"],
  [clean.replace("    id: qwen3\n", ""), "line 2: models.main.id: is required"],
  [clean.replace("ollama", "openai-compatible"), "line 2: models.main.base_url: is required"],
  [`${clean}default_model: mian\n`, 'line 5: default_model: "mian" names no model. Use one of main'],
  [`${clean}    api_key_env: sk-ant-123\n`, "line 5: models.main.api_key_env: must be the name of a variable"],
  [`${clean}    session_token_env: T\n`, "line 5: models.main.session_token_env: applies only to the provider bedrock"],
  [`${clean.replace("ollama", "bedrock")}    access_key_id_env: ID\n`, "line 2: models.main: takes either api_key_env"],
  [`${clean}    fallbacks: [spare]\n`, 'line 5: models.main.fallbacks.0: "spare" names no model'],
  [
    `${clean}    fallbacks: [b]\n  b: { provider: ollama, id: b, fallbacks: [main] }\n`,
    "line 5: models.main.fallbacks: go round in a circle: main → b → main",
  ],
  [`${clean}routes:\n  r:\n    - among: { main: -1 }\n`, "line 7: routes.r.0.among.main: a weight cannot be negative"],
  [`${clean}routes:\n  r:\n    - prefer: cost\n`, "line 7: routes.r.0: names no model"],
  [`${clean}routes:\n  r:\n    - to: mian\n`, 'line 7: routes.r.0.to: "mian" names no model'],
  [`${clean}routes:\n  r: []\n`, "line 6: routes.r: names no model"],
  [
    `${clean}routes:\n  r:\n    - to: main\n      when: { tenant: a }\n`,
    "line 8: routes.r.0.when: leaves some requests with no model",
  ],
  [`${clean}routes:\n  r:\n    - too: main\n`, "line 7: routes.r.0.too: is not a known key. Did you mean to?"],
  [`${clean}models: {}\n`, "line 5: Map keys must be unique"],
  ["models:\n\tmain: 1\n", "line 2: Tabs are not allowed"],
  [Buffer.from(`\ufeff${clean}`, "utf16le"), "not UTF-8"],
])("mistake %# is named with its line", async (content, message) => {
  await expect(load(content)).rejects.toThrow(message);
});

test.each([
  ["claude-x", { ANTHROPIC_API_KEY: "k" }, { wire: "anthropic", entry: { id: "claude-x" }, baseUrl: undefined }],
  ["anthropic/x", { ANTHROPIC_BASE_URL: "http://h/" }, { baseUrl: "http://h/v1" }],
  ["gpt-5", { OPENAI_API_KEY: "k" }, { wire: "responses" }],
  [
    "openai/org/x",
    { OPENAI_BASE_URL: "http://h/v1" },
    { wire: "chat", entry: { id: "org/x" }, baseUrl: "http://h/v1" },
  ],
  ["ollama/qwen3:4b", { OLLAMA_HOST: "box" }, { entry: { id: "qwen3:4b" }, baseUrl: "http://box:11434/v1" }],
  ["default", { GEMINI_API_KEY: "k" }, { wire: "gemini" }],
])("the model %s with %j resolves", (name, env, endpoint) => {
  expect(resolveModel(name, { models: {}, routes: {}, env })).toMatchObject({ endpoint });
});

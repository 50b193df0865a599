import { dirname } from "node:path";
import { expect, test } from "vitest";
import { searchConfig } from "../../src/config/search.ts";
import { installProgram } from "../../src/host/install.ts";
import { cacheDir } from "../../src/host/programs.ts";
import { embeddingFile } from "../../src/models/local/embedding-file.ts";
import { llamaCpp } from "../../src/models/local/local-model.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { describeProblem } from "../../src/protocol/errors.ts";
import { descendantsOf, until } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";

async function notesOn(rig, files) {
  const { memoryStores } = rig.client.beta;
  const { id } = await memoryStores.create({ name: "Notes" });
  for (const [path, content] of Object.entries(files)) await memoryStores.memories.create(id, { path, content });
  return (query) => rig.http("GET", `/drover/v1/memory_stores/${id}/search?${new URLSearchParams(query)}`);
}

test("a real model finds a memory that shares no word with the query", async () => {
  const id = "sentence-transformers/all-MiniLM-L6-v2";
  const outbound = createOutbound(process.env);
  const options = { env: process.env, outbound, say: console.log };
  await embeddingFile(id, options, new AbortController().signal).finally(() => outbound.close());
  await installProgram(llamaCpp, process.env, console.log);
  await using rig = await new Rig().start({
    config: { search: { embedding: { provider: "local", id } } },
    env: { XDG_CACHE_HOME: dirname(cacheDir(process.env)) },
  });
  const models = () => descendantsOf(rig.server.running.child.pid).filter(({ command }) => command.includes("llama"));
  expect(models()).toEqual([]);

  const search = await notesOn(rig, {
    "/1.md": "Invoices are paid on the first Monday of each month.",
    "/2.md": "Maria cannot eat peanuts or shellfish.",
    "/3.md": "Production runs on three Kubernetes clusters in Frankfurt.",
    // More tokens than the model takes.
    "/4.md": "+-".repeat(500),
  });
  const first = async (query) => (await search({ query, limit: 4 })).body.data;
  await until(async () => (await first("anything")).length === 4, 120_000);
  const wanted = { "food allergies": "/2.md", "billing schedule": "/1.md", "where do we host our servers?": "/3.md" };
  for (const [query, path] of Object.entries(wanted)) expect((await first(query))[0].path, query).toBe(path);

  process.kill(models()[0].pid, "SIGKILL");
  await until(async () => (await first("food allergies"))[0]?.path === "/2.md");
  expect(rig.server.output).not.toContain("by text alone");
}, 900_000);

test("a model that lacks its key leaves search by text, and the route checks its input", async () => {
  const embedding = { provider: "openai", id: "any", api_key_env: "UNSET_KEY" };
  await using rig = await new Rig().start({ config: { search: { embedding } } });
  expect(rig.server.output).toMatch(/^Memory search is by text alone\. .*set UNSET_KEY where the server runs\.$/m);
  const search = await notesOn(rig, { "/1": "green tea", "/2": "black tea" });
  await until(async () => (await search({ query: "tea" })).body.data.length === 2);
  expect((await search({ query: "green tea", limit: 1 })).body).toMatchObject({ by: "text", data: [{ path: "/1" }] });
  for (const query of [{}, { query: " " }, { query: "x".repeat(2001) }, { query: "tea", limit: 51 }]) {
    expect((await search(query)).status).toBe(400);
  }
  expect((await rig.http("GET", "/drover/v1/memory_stores/memstore_none/search?query=tea")).status).toBe(404);
});

test.each([
  [{ provider: "anthropic", id: "x" }, "provider"],
  [{ provider: "openai-compatible", id: "x" }, "base_url"],
  [{ provider: "openai", id: "x", api_key_env: "sk-key" }, "api_key_env"],
  [{ provider: "local", id: "../x" }, "id"],
  [{ provider: "local", id: "a/b", api_key_env: "KEY" }, "api_key_env"],
])("the configuration refuses %j", (embedding, key) => {
  expect(describeProblem(searchConfig.safeParse({ embedding }).error, "")).toMatch(`embedding.${key}: `);
});

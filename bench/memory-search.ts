// How long indexing and searching take in a full store. Run it with `node bench/memory-search.ts`.
import { hash } from "node:crypto";
import { once } from "node:events";
import { mkdtempDisposableSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { newMemoryStore } from "../src/api/memory/stores.ts";
import { folderBlobs } from "../src/blobs/folder.ts";
import { searchConfig } from "../src/config/search.ts";
import { startSearch } from "../src/memory/search.ts";
import { createOutbound } from "../src/net/fetch.ts";
import { memoryLimits } from "../src/protocol/memory.ts";
import { saveResource } from "../src/store/catalog.ts";
import { listUnembedded, storesBehind } from "../src/store/memory/indexing.ts";
import { changesSince, putMemory } from "../src/store/memory/memories.ts";
import { openSqlite } from "../src/store/sqlite/database.ts";
import { Store } from "../src/store/store.ts";

const tenant = "default";
const count = memoryLimits.memoriesPerStoreMax;

/** Few words are common and most are rare, as in prose. */
function prose(bytes: number): string {
  let text = "";
  while (text.length < bytes) text += `w${Math.floor(20_000 ** Math.random())} `;
  return text;
}

async function medianMs(work: () => Promise<unknown>): Promise<number> {
  const times = [];
  for (let run = 0; run < 21; run++) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return Number(times.sort((a, b) => a - b)[10]?.toFixed(2));
}

/** It answers at once, with 384 dimensions, so that the figures are Drover's own. */
await using provider = createServer((request, response) => {
  const vectorOf = (text: string) => Array.from(Buffer.alloc(384, hash("sha512", text, "buffer")), (n) => n - 128);
  void json(request).then((body) => {
    const data = (body as { input: string[] }).input.map((text) => ({ embedding: vectorOf(text) }));
    response.end(JSON.stringify({ data }));
  });
});
await once(provider.listen(0, "127.0.0.1"), "listening");
const base_url = `http://127.0.0.1:${(provider.address() as AddressInfo).port}`;

async function measure(bytes: number) {
  await using started = new AsyncDisposableStack();
  const { path } = started.use(mkdtempDisposableSync(join(tmpdir(), "drover-bench-")));
  const store = await Store.open(openSqlite(join(path, "bench.sqlite")), folderBlobs(path));
  started.defer(() => store.close());
  const outbound = createOutbound({});
  started.defer(() => outbound.close());
  const notes = newMemoryStore({ name: "notes" }, Date.now());
  const writing = {
    tenant,
    storeId: notes.id,
    by: { type: "api_actor", api_key_id: "bench" },
    now: Date.now(),
  } as const;
  await store.transaction(async (tx) => {
    await saveResource(tx, "memory_stores", tenant, notes);
    for (let n = 0; n < count; n++) await putMemory(tx, writing, `/${n}.md`, prose(bytes));
  });

  const start = (config: object) =>
    startSearch({ store, config: searchConfig.parse(config), env: {}, outbound, say: () => {}, report: console.error });
  const query = () => ({ tenant, storeIds: [notes.id], query: prose(30), limit: 10 });
  const indexing = performance.now();
  const byText = started.use(await start({}));
  while ((await storesBehind(store, 1)).length > 0) await sleep(20);
  const indexMs = Math.round(performance.now() - indexing);
  const byBoth = started.use(await start({ embedding: { provider: "openai-compatible", id: "any", base_url } }));
  while ((await listUnembedded(store, 1)).length > 0) await sleep(20);
  return {
    bytes,
    indexMs,
    textMs: await medianMs(() => byText.search(query())),
    textAndVectorsMs: await medianMs(() => byBoth.search(query())),
    noChangeMs: await medianMs(() => changesSince(store, tenant, notes.id, count)),
  };
}

console.table([await measure(800), await measure(9500)]);

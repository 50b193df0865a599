import { join } from "node:path";
import { sql } from "kysely";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { searchConfig } from "../../src/config/search.ts";
import { startSearch } from "../../src/memory/search.ts";
import { createOutbound } from "../../src/net/fetch.ts";
import { listUnembedded, storesBehind } from "../../src/store/memory/indexing.ts";
import { deleteMemoryStore } from "../../src/store/memory/stores.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { scriptedEmbeddings } from "./embeddings.ts";
import { filledStore } from "./support.ts";

let postgres, store, search, provider, lines;
const outbound = createOutbound({});
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => Promise.all([postgres.stop(), outbound.close()]));

async function open(database) {
  store = await Store.open(database, folderBlobs(scratchFolder()));
}
async function start(embedding, env = {}) {
  await stop();
  const say = (line) => lines.push(line);
  const config = searchConfig.parse({ embedding });
  search = await startSearch({ store, config, env, outbound, say, report: (error) => say(error.stack) });
}
async function stop() {
  await search?.[Symbol.asyncDispose]();
  search = undefined;
}
const indexed = () => until(async () => (await storesBehind(store, 1)).length === 0);
const embedded = () => indexed().then(() => until(async () => (await listUnembedded(store, 1)).length === 0));
const find = ({ tenant, storeId }, query) => search.search({ tenant, storeIds: [storeId], query, limit: 10 });
const paths = async (notes, query) => (await find(notes, query)).hits.map(({ path }) => path);
const pets = { "/1": "The car is red.", "/2": "The cat sleeps.", "/3": "Rain." };

beforeEach(async () => {
  lines = [];
  provider = await scriptedEmbeddings();
});
afterEach(async () => {
  await stop();
  provider[Symbol.dispose]();
  await store.close();
});

describe.each([
  ["SQLite", async () => openSqlite(join(scratchFolder(), "test.sqlite"))],
  ["PostgreSQL", async () => openPostgres(await postgres.newDatabase())],
])("search on %s", (_, connect) => {
  beforeEach(async () => open(await connect()));

  test("finds words in any form, in content and path, the rarest first", async () => {
    const common = Array.from({ length: 5 }, (_, n) => [`/common/${n}`, "The server is fine."]);
    const notes = await filledStore(store, {
      ...Object.fromEntries(common),
      "/deploy": "We deployed\0on Friday from the CAFÉ.",
      "/billing/empty.md": "",
    });
    await start();
    await indexed();
    expect((await paths(notes, "server deploying"))[0]).toBe("/deploy");
    expect(await paths(notes, "where is the cafe?")).toEqual(["/deploy"]);
    expect(await paths(notes, "billing")).toEqual(["/billing/empty.md"]);
    expect(await find(notes, "friday")).toMatchObject({
      by: "text",
      hits: [{ memory_store_id: notes.storeId, excerpt: "We deployed\0on Friday from the CAFÉ." }],
    });
    expect(lines).toEqual([]);
  });

  test("finds Chinese and Japanese words of any length", async () => {
    await start();
    const notes = await filledStore(store, {
      "/zh": "我的猫喜欢吃鱼，数据库每天备份到S3存储。",
      "/tokyo": "東京でコーヒーを飲みました。",
      "/kyoto": "来週は京都へ行きます。",
    });
    await indexed();
    const wanted = {
      猫: "/zh",
      备份: "/zh",
      数据库: "/zh",
      猫在哪里: "/zh",
      s3: "/zh",
      京都: "/kyoto",
      ｺｰﾋｰ: "/tokyo",
    };
    for (const [query, path] of Object.entries(wanted)) expect(await paths(notes, query), query).toEqual([path]);
    expect(await paths(notes, "犬")).toEqual([]);
  });

  test("takes no query for syntax", async () => {
    await start();
    const notes = await filledStore(store, { "/x": "alpha", "/y": "beta" });
    await indexed();
    for (const query of [
      '"alpha',
      "NOT alpha",
      "!alpha & (",
      "terms:alpha",
      "alpha'; --\0\ud800",
      "alpha ".repeat(9000),
    ]) {
      expect(await paths(notes, query), query).toEqual(["/x"]);
    }
    for (const query of ["", "*", "alp*", "%", "only"]) expect(await paths(notes, query), query).toEqual([]);
  });

  test("shows the part of a long memory that matched, and embeds only the parts that change", async () => {
    await start(provider.config);
    const filler = Array.from({ length: 2000 }, (_, n) => `Line ${n} says little.\n`).join("");
    const notes = await filledStore(store, { "/long": `${filler}The cat hid here.\n${filler}` });
    await embedded();
    for (const query of ["hid", "kitten"]) {
      const { hits } = await find(notes, query);
      expect(hits).toMatchObject([{ excerpt: expect.stringContaining("The cat hid here.") }]);
      expect(hits[0].excerpt.length).toBeLessThanOrEqual(1000);
    }
    provider.seen.length = 0;
    await notes.put({ "/long": `${filler}The cat hid here.\n${filler}More.` });
    await embedded();
    expect(provider.seen).toEqual([expect.stringMatching(/More\.$/)]);
  });

  test("never finds what is gone or another's, however far the index lags", async () => {
    await start(provider.config);
    const notes = await filledStore(store, { "/deleted": "cat", "/replaced": "cat", "/kept": "cat" });
    const theirs = await filledStore(store, { "/theirs": "cat" }, "other");
    await filledStore(store, { "/elsewhere": "cat" });
    await embedded();
    expect(await paths(notes, "cat")).toHaveLength(3);
    expect(await paths({ ...theirs, tenant: "default" }, "cat")).toEqual([]);

    store.signals.removeAllListeners("memory");
    await notes.put({ "/deleted": null, "/replaced": "car" });
    expect(await paths(notes, "cat")).toEqual(["/kept"]);
    expect(await storesBehind(store, 1)).toHaveLength(1);

    await start(provider.config);
    await embedded();
    expect(await paths(notes, "vehicle")).toEqual(["/replaced", "/kept"]);
    const chunks = () =>
      store.db.selectFrom("memory_chunks").select("n").where("store_id", "=", notes.storeId).execute();
    expect(await chunks()).toHaveLength(2);
    await store.transaction((tx) => deleteMemoryStore(tx, notes));
    expect(await chunks()).toEqual([]);
  });

  test.each(["openai", "ollama", "gemini"])("finds by meaning through %s", async (name) => {
    await start({ ...provider.config, provider: name, query_prefix: "q: ", document_prefix: "d: " });
    const notes = await filledStore(store, pets);
    await embedded();
    expect(await find(notes, "kitten")).toMatchObject({ by: "text_and_vectors", hits: [{ path: "/2" }, {}, {}] });
    expect(provider.seen).toEqual(expect.arrayContaining(["q: kitten", "d: /3\nRain."]));
    expect(lines).toEqual([]);
  });

  test("goes on by text while the model fails, prints no key, and catches up after", async () => {
    provider.refuse = (_, key) => `Bad key ${key}`;
    await start({ ...provider.config, api_key_env: "KEY" }, { KEY: "sk-canary-embedding" });
    const notes = await filledStore(store, pets);
    await indexed();
    expect(await find(notes, "cat")).toMatchObject({ by: "text", hits: [{ path: "/2" }] });
    expect(lines.join()).toContain("Bad key Bearer [redacted]");
    expect(lines.join()).not.toContain("canary");
    provider.refuse = () => false;
    await embedded();
    expect((await paths(notes, "kitten"))[0]).toBe("/2");
  });

  test("goes on by text when the model never answers", async () => {
    provider.silent = true;
    await start(provider.config);
    const notes = await filledStore(store, pets);
    await until(() => provider.seen.length > 0);
    await notes.put({ "/4": "Snow." });
    await indexed();
    expect(await find(notes, "snow")).toMatchObject({ by: "text", hits: [{ path: "/4" }] });
    expect(lines.join()).toContain("did not answer in time");
  });

  test("is not held up by a chunk that the model refuses", async () => {
    provider.refuse = (texts) => texts.some((text) => text.includes("poison")) && "Refused.";
    const notes = await filledStore(store, { "/0": "poison", ...pets });
    // Each start tries at once, where a running server would wait longer each time.
    await until(async () => {
      await start(provider.config);
      await indexed();
      const tries = lines.length;
      await until(() => lines.length > tries);
      return (await listUnembedded(store, 10)).length === 1;
    });
    expect((await paths(notes, "kitten"))[0]).toBe("/2");
  });

  test("embeds again for another model, and only then", async () => {
    await start(provider.config);
    const notes = await filledStore(store, pets);
    await embedded();
    const documents = () => provider.seen.filter((text) => text.startsWith("/")).length;
    const findsTheCat = () => until(async () => (await paths(notes, "kitten"))[0] === "/2");
    await start(provider.config);
    await findsTheCat();
    expect(documents()).toBe(3);
    await start({ ...provider.config, id: "another" });
    await findsTheCat();
    expect(documents()).toBe(6);
    provider.extraDimensions = 5;
    await findsTheCat();
    expect([documents(), lines]).toEqual([9, []]);
  });
});

test("without pgvector, search says so and goes by text", async () => {
  const plain = await startPostgres();
  try {
    const url = await plain.newDatabase();
    // The extension is installed, but this role may not add it.
    const admin = openPostgres(url);
    await sql`create role limited login; grant create on schema public to limited`.execute(admin.reader);
    await admin.close();
    await open(openPostgres(url.replace("drover@", "limited@")));
    await start(provider.config);
    const notes = await filledStore(store, { ...pets, "/zh": "我的猫" });
    await indexed();
    expect(await find(notes, "猫")).toMatchObject({ by: "text", hits: [{ path: "/zh" }] });
    expect(lines).toEqual([expect.stringMatching(/^Memory search is by text alone\. pgvector cannot be used: .*$/)]);
    expect(provider.seen).toEqual([]);
  } finally {
    await stop();
    await store.close();
    await plain.stop();
  }
});

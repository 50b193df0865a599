import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { limits } from "../../src/protocol/limits.ts";
import { memoryLimits } from "../../src/protocol/memory.ts";
import { saveResource } from "../../src/store/catalog.ts";
import { changesSince, copyMemories, findMemories, putMemory, saveMemory } from "../../src/store/memory/memories.ts";
import { deleteMemoryStore } from "../../src/store/memory/stores.ts";
import { listVersions, redactVersion } from "../../src/store/memory/versions.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { scratchFolder } from "../support/processes.ts";
import { filledStore } from "./support.ts";

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
}, 600_000);
afterAll(() => postgres.stop());

describe.each([
  ["SQLite", async () => openSqlite(join(scratchFolder(), "test.sqlite"))],
  ["PostgreSQL", async () => openPostgres(await postgres.newDatabase())],
])("memories on %s", (_, connect) => {
  let store;
  beforeAll(async () => {
    store = await Store.open(await connect(), folderBlobs(scratchFolder()));
  });
  afterAll(() => store.close());

  const since = ({ tenant, storeId }, revision) => changesSince(store, tenant, storeId, revision);
  const versions = (notes, more = {}) =>
    listVersions(store, notes, { limit: 100, view: "full", authors: [], created: {}, ...more });

  test("keeps any content, and adds a version only for a change", async () => {
    const content = "nul \0, emoji 😀, quote ' and \\";
    const notes = await filledStore(store, { "/a": content });
    await notes.put({ "/a": content, "/absent": null });
    expect(await since(notes, 0)).toEqual({ revision: 1, files: [{ path: "/a", content, marks: [] }] });
    await notes.put({ "/a": "" });
    expect(await since(notes, 1)).toEqual({ revision: 2, files: [{ path: "/a", content: "", marks: [] }] });
    expect(await since(notes, 2)).toEqual({ revision: 2, files: [] });
    expect(await versions(notes, { authors: [{ session_id: "sesn_1", type: "session_actor" }] })).toHaveLength(2);
    expect(await versions(notes, { authors: [{ session_id: "sesn_2", type: "session_actor" }] })).toEqual([]);
  });

  test("finds what lies below a path, and not its neighbours in any order of text", async () => {
    const notes = await filledStore(store, {
      "/a.md": "",
      "/a0": "",
      "/a-/b": "",
      "/A/b": "",
      "/c/😀": "",
      "/d/!": "",
    });
    await notes.put({ "/a": "" });
    for (const path of ["/c", "/d", "/a/b"]) await expect(notes.put({ [path]: "" })).rejects.toThrow("conflicts");
  });

  test("copies a store of several batches, with its marks and without its past", async () => {
    const paths = Array.from({ length: limits.logBatchEntries * 2 + 1 }, (_, n) => [`/${n}`, `nul \0 ${n}`]);
    const [from, to] = [await filledStore(store, Object.fromEntries(paths)), await filledStore(store)];
    await store.transaction((tx) => putMemory(tx, { ...from, marks: ["host:a.test"] }, "/0", "changed"));
    await store.transaction((tx) => copyMemories(tx, from, to));
    const [original, copy] = [await since(from, 0), await since(to, 0)];
    expect([copy.revision, new Set(copy.files)]).toEqual([paths.length, new Set(original.files)]);
    await to.put({ "/0": "again" });
    expect((await since(to, paths.length)).files).toEqual([{ path: "/0", content: "again", marks: ["host:a.test"] }]);
  });

  test("tells of paths that were vacated, even once their versions are redacted", async () => {
    const notes = await filledStore(store, { "/old": "moves", "/gone": "x", "/back": "1", "/same": "s" });
    await notes.put({ "/gone": null, "/back": null });
    await notes.put({ "/back": "2" });
    const [memory] = await findMemories(store, notes, "path", ["/old"], "basic");
    await store.transaction((tx) => saveMemory(tx, notes, memory, "/old/new", "moves"));
    for (const { version } of await versions(notes)) {
      if (["/old", "/gone"].includes(version.path)) await store.transaction((tx) => redactVersion(tx, notes, version));
    }
    const { revision, files } = await since(notes, 4);
    expect(revision).toBe(8);
    expect(files.map(({ content }) => content === null)).toEqual([true, true, false, false]);
    expect(Object.fromEntries(files.map(({ path, content }) => [path, content]))).toEqual({
      "/old": null,
      "/gone": null,
      "/back": "2",
      "/old/new": "moves",
    });
    expect((await since(notes, 0)).files.map(({ path }) => path).sort()).toEqual(["/back", "/old/new", "/same"]);
  });

  test("refuses before it writes, so the transaction can go on", async () => {
    const notes = await filledStore(store, { "/😀/b": "", "/file": "" });
    await store.transaction(async (tx) => {
      const refusal = (path, content) => putMemory(tx, notes, path, content).catch((error) => error.status);
      expect(await refusal("/nul\0", "")).toBe(400);
      expect(await refusal("/large", "é".repeat(51_201))).toBe(400);
      expect(await refusal("/😀", "")).toBe(409);
      expect(await refusal("/file/below", "")).toBe(409);
      await putMemory(tx, notes, "/file-2", "fine");
    });
    expect(await since(notes, 2)).toEqual({ revision: 3, files: [{ path: "/file-2", content: "fine", marks: [] }] });
  });

  test("lets one of two writers have paths that overlap", async () => {
    const notes = await filledStore(store);
    const outcomes = await Promise.allSettled([notes.put({ "/a": "" }), notes.put({ "/a/b": "" })]);
    expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
  });

  test("takes changes but no new memory when full", async () => {
    const files = Array.from({ length: memoryLimits.memoriesPerStoreMax }, (_, n) => [`/${n}`, ""]);
    const notes = await filledStore(store, Object.fromEntries(files));
    await expect(notes.put({ "/more": "" })).rejects.toThrow(/is full/);
    await notes.put({ "/0": "changed", "/1": null, "/more": "" });
  }, 120_000);

  test("refuses another tenant's, an archived and a deleted store", async () => {
    const notes = await filledStore(store, { "/a": "x" });
    const stranger = { ...notes, tenant: "other" };
    expect(await since(stranger, 0)).toBeUndefined();
    await expect(store.transaction((tx) => putMemory(tx, stranger, "/a", "y"))).rejects.toThrow(/No memory store/);
    const archived = { ...notes.resource, archived_at: notes.resource.created_at };
    await store.transaction((tx) => saveResource(tx, "memory_stores", notes.tenant, archived));
    await expect(notes.put({ "/a": null })).rejects.toThrow(/is archived/);
    expect((await since(notes, 0)).revision).toBe(1);
    await store.transaction((tx) => deleteMemoryStore(tx, notes));
    expect(await since(notes, 1)).toBeUndefined();
    expect(await versions(notes)).toEqual([]);
  });
});

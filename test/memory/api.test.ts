import { hash } from "node:crypto";
import Current from "@anthropic-ai/sdk";
import Older from "anthropic-sdk-0";
import { beforeEach, describe, expect, test } from "vitest";
import { sharedRig } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const sha256 = (text) => hash("sha256", text);
const refusal = (call) => call.then(expect.unreachable, ({ status, error }) => ({ status, ...error.error }));

describe.each([
  ["current", Current],
  ["older", Older],
])("the %s SDK", (_, Sdk) => {
  let stores, memories, versions, id, inStore;
  beforeEach(async () => {
    stores = new Sdk({ baseURL: rig.server.url, apiKey, maxRetries: 0 }).beta.memoryStores;
    ({ memories, memoryVersions: versions } = stores);
    ({ id } = await stores.create({ name: "Notes", metadata: { a: "1", b: "2" } }));
    inStore = { memory_store_id: id };
  });
  const create = (path, content = "") => memories.create(id, { path, content });
  const all = (pages) => Array.fromAsync(pages);

  test("updates, archives and deletes a store", async () => {
    const memory = await create("/a", "one");
    await memories.update(memory.id, { ...inStore, content: "two" });
    expect(await stores.retrieve(id)).toMatchObject({ type: "memory_store", description: "", archived_at: null });
    const updated = await stores.update(id, { description: "Mine", metadata: { a: null } });
    expect([updated.name, updated.description, updated.metadata]).toEqual(["Notes", "Mine", { b: "2" }]);

    const archived = await stores.archive(id);
    expect(await stores.archive(id)).toEqual(archived);
    expect(await all(stores.list())).not.toContainEqual(archived);
    expect(await all(stores.list({ include_archived: true }))).toContainEqual(archived);
    const refused = { status: 400, message: expect.stringContaining("is archived") };
    expect(await refusal(create("/b"))).toMatchObject(refused);
    expect(await refusal(stores.update(id, { name: "x" }))).toMatchObject(refused);
    expect(await refusal(memories.update(memory.id, { ...inStore, content: "x" }))).toMatchObject(refused);
    await versions.redact(memory.memory_version_id, inStore);
    expect(await memories.delete(memory.id, inStore)).toEqual({ type: "memory_deleted", id: memory.id });

    expect(await stores.delete(id)).toEqual({ type: "memory_store_deleted", id });
    expect(await refusal(versions.retrieve(memory.memory_version_id, inStore))).toMatchObject({ status: 404 });
  });

  test("shows content in the full view only", async () => {
    const content = "é\0😀";
    const memory = await create("/a", content);
    expect(memory).toMatchObject({ content: null, content_sha256: sha256(content), content_size_bytes: 7 });
    expect(await memories.retrieve(memory.id, inStore)).toEqual({ ...memory, content });
    expect(await memories.retrieve(memory.id, { ...inStore, view: "basic" })).toEqual(memory);
    const moved = await memories.update(memory.id, { ...inStore, path: "/b", view: "full" });
    expect(moved).toMatchObject({ id: memory.id, path: "/b", content, created_at: memory.created_at });
    const other = await stores.create({ name: "other" });
    expect(await refusal(memories.retrieve(memory.id, { memory_store_id: other.id }))).toMatchObject({ status: 404 });
  });

  test("holds updates and deletes to their preconditions", async () => {
    const memory = await create("/a", "one");
    const precondition = { type: "content_sha256", content_sha256: sha256("one") };
    const update = (content) => memories.update(memory.id, { ...inStore, content, precondition });
    const remove = (text) => memories.delete(memory.id, { ...inStore, expected_content_sha256: sha256(text) });
    const failed = { status: 409, type: "memory_precondition_failed_error" };
    const updated = await update("two");
    expect(await update("two")).toEqual(updated);
    expect(await refusal(update("three"))).toMatchObject(failed);
    expect(await refusal(remove("one"))).toMatchObject(failed);
    await remove("two");
  });

  test("names the memory that a path conflicts with", async () => {
    const blocker = await create("/a/b");
    const mover = await create("/a/bc");
    const conflict = {
      status: 409,
      type: "memory_path_conflict_error",
      conflicting_memory_id: blocker.id,
      conflicting_path: "/a/b",
    };
    for (const path of ["/a/b", "/a/b/c"]) expect(await refusal(create(path))).toMatchObject(conflict);
    expect(await refusal(memories.update(mover.id, { ...inStore, path: "/a" }))).toMatchObject(conflict);
    await create("/A/b");
  });

  test("lists by prefix and depth, a page at a time", async () => {
    for (const path of ["/n/z", "/n-old/a", "/n/d/1", "/n/d/2", "/n/a", "/top"]) await create(path);
    const paths = async (query) => (await all(memories.list(id, { limit: 1, ...query }))).map(({ path }) => path);
    expect(await paths({ path_prefix: "/n/" })).toEqual(["/n/a", "/n/d/1", "/n/d/2", "/n/z"]);
    expect(await paths({ path_prefix: "/n/", depth: 1 })).toEqual(["/n/a", "/n/d/", "/n/z"]);
    const { data } = await memories.list(id, { depth: 1 });
    expect(data.map(({ type }) => type)).toEqual(["memory_prefix", "memory_prefix", "memory"]);

    for (let n = 0; n < 20; n++) await create(`/more/${n}`, "text");
    for (const list of [memories, versions]) {
      const page = await list.list(id, { view: "full", limit: 100 });
      expect([page.data.length, page.data[0].content, page.hasNextPage()]).toEqual([20, "text", true]);
    }
  });

  test("keeps versions, and redacts all but a memory's present one", async () => {
    await create("/other");
    const memory = await create("/a", "secret");
    const first = await versions.retrieve(memory.memory_version_id, inStore);
    expect(first).toMatchObject({ content: "secret", created_by: { type: "api_actor" }, redacted_at: null });
    expect(await refusal(versions.redact(first.id, inStore))).toMatchObject({ status: 400 });
    await memories.update(memory.id, { ...inStore, content: "clean" });
    await memories.delete(memory.id, inStore);

    const redacted = await versions.redact(first.id, inStore);
    const erased = { content: null, content_sha256: null, content_size_bytes: null };
    expect(redacted).toMatchObject({ ...erased, path: null, redacted_by: first.created_by });
    expect(await versions.redact(first.id, inStore)).toEqual(redacted);
    expect(await all(versions.list(id, { memory_id: memory.id, view: "full", limit: 1 }))).toMatchObject([
      { operation: "deleted", path: "/a", ...erased },
      { operation: "modified", content: "clean" },
      redacted,
    ]);
    const count = async (query) => (await all(versions.list(id, query))).length;
    expect(await count({ operation: "created", api_key_id: first.created_by.api_key_id })).toBe(2);
    expect(await count({ session_id: "sesn_1" })).toBe(0);
    expect(await count({ "created_at[lte]": "2020-01-01T00:00:00Z" })).toBe(0);
  });
});

describe("over plain HTTP", () => {
  let url;
  beforeEach(async () => {
    url = `/v1/memory_stores/${(await rig.client.beta.memoryStores.create({ name: "Notes" })).id}`;
  });

  test.each([
    "a",
    "/",
    "/a/",
    "/a//b",
    "/../a",
    "/a/.",
    "/a\nb",
    "/a\u200b",
    "/a\u2028",
    "/e\u0301",
    "/a".repeat(21),
    `/${"é".repeat(512)}`,
  ])("refuses the path %j", async (path) => {
    const { status, body } = await rig.http("POST", `${url}/memories`, { path, content: "" });
    expect([status, body.error.message]).toEqual([400, expect.stringMatching(/^path: /)]);
  });

  test.each(["depth=2", "path_prefix=/a", "view=some", "page=x", "limit=101"])(
    "refuses the query %s",
    async (query) => {
      const { status, body } = await rig.http("GET", `${url}/memories?${query}`);
      expect([status, body.error.message.split(":")[0]]).toEqual([400, query.split("=")[0]]);
    },
  );

  test("redaction also erases the reply that was kept for an idempotency key", async () => {
    const sent = { path: "/a", content: "canary" };
    const { body } = await rig.http("POST", `${url}/memories?view=full`, sent, { "idempotency-key": "one" });
    const kept = () => rig.server.stored.query("select id from idempotency_keys where reply like '%canary%'");
    expect(await kept()).toHaveLength(1);
    await rig.http("DELETE", `${url}/memories/${body.id}`);
    await rig.http("POST", `${url}/memory_versions/${body.memory_version_id}/redact`);
    expect(await kept()).toEqual([]);
  });
});

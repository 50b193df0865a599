import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratchFolder, until } from "../support/processes.ts";
import { resultsOf, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const stores = () => rig.client.beta.memoryStores;

async function newStore(files = {}, name = "Team Notes") {
  const { id } = await stores().create({ name, description: "What we know." });
  for (const [path, content] of Object.entries(files)) await stores().memories.create(id, { path, content });
  return id;
}
const memoriesOf = (id) => Array.fromAsync(stores().memories.list(id, { view: "full" }));
const contentOf = async (id) => Object.fromEntries((await memoriesOf(id)).map(({ path, content }) => [path, content]));
const versionsOf = (id) => Array.fromAsync(stores().memoryVersions.list(id));
const attached = (id, more = {}, agent = {}) => ({
  agent,
  session: { resources: [{ type: "memory_store", memory_store_id: id, ...more }] },
});
const inStore = (command) => bash(`cd /mnt/memory/team-notes; ${command}`);
const indexed = (id, query) =>
  until(async () => (await rig.http("GET", `/drover/v1/memory_stores/${id}/search?query=${query}`)).body.data.length);

describe("a mounted store", () => {
  test("is described to the model, and its writes become versions by the time that their result shows", async () => {
    const id = await newStore({ "/a/old.md": "old", "/gone.md": "x" });
    const write = { name: "write", input: { file_path: "/mnt/memory/team-notes/new/日本.md", content: "fresh" } };
    const session = await rig.session(
      steps(inStore("cat a/old.md; printf er >> a/old.md; rm gone.md"), write, inStore("touch a/old.md")),
      attached(id, { instructions: "Keep it short." }),
    );
    expect((await session.retrieve()).resources).toMatchObject([
      { mount_path: "/mnt/memory/team-notes", access: "read_write" },
    ]);
    expect(resultsOf(await session.turn())[0]).toBe("old");

    expect(session.requests[0].system).toMatch(/\/mnt\/memory\/team-notes.*\n +What we know\.\n +Keep it short\./);
    expect(await contentOf(id)).toEqual({ "/a/old.md": "older", "/new/日本.md": "fresh" });
    const own = (await versionsOf(id)).filter((version) => version.created_by.session_id === session.id);
    expect(own.map(({ operation }) => operation).toSorted()).toEqual(["created", "deleted", "modified"]);
    expect((await rig.client.beta.sessions.list({ memory_store_id: id })).data.map((each) => each.id)).toEqual([
      session.id,
    ]);
  });

  test("shows others' changes at the next call, also after a restart, and does not undo them", async () => {
    const id = await newStore({ "/f": "one", "/dir/x": "x" });
    const look = inStore("grep -r '' . | sort");
    const session = await rig.session(steps(inStore("printf mine > f"), { text: "ok" }, look, look), attached(id));
    await session.turn();
    const [dir, file] = await memoriesOf(id);
    await stores().memories.update(file.id, { memory_store_id: id, content: "theirs" });
    await stores().memories.update(dir.id, { memory_store_id: id, path: "/dir" });
    await rig.server.restart("SIGTERM");
    expect(resultsOf(await session.turn())).toEqual(Array(2).fill("./dir:x\n./f:theirs\n"));
    expect(await contentOf(id)).toEqual({ "/dir": "x", "/f": "theirs" });
  });

  test("saves a command's write once across kill -9", async () => {
    const id = await newStore();
    const session = await rig.session(
      steps(inStore("echo x >> f; touch /workspace/begun; until [ -e /workspace/open ]; do sleep 0.02; done")),
      attached(id),
    );
    await session.send(userMessage("go"));
    await until(() => session.file("begun") !== undefined);
    await rig.server.restart();
    writeFileSync(join(session.workspace, "open"), "");
    await session.settled();
    expect([await contentOf(id), (await versionsOf(id)).length]).toEqual([{ "/f": "x\n" }, 1]);
  });

  test("saves more than one batch of files before the call's result", async () => {
    const id = await newStore();
    const session = await rig.session(
      steps(inStore("for n in {1..120}; do yes $n | head -c 90000 > $n; done")),
      attached(id),
    );
    await session.turn();
    expect(await Array.fromAsync(stores().memories.list(id, { limit: 100 }))).toHaveLength(120);
  });

  test("that is read-only cannot be written, and two of one name are both there", async () => {
    const [a, b] = [await newStore({ "/f": "a" }), await newStore({ "/f": "b" })];
    const resources = [a, b].map((memory_store_id) => ({ type: "memory_store", memory_store_id, access: "read_only" }));
    const session = await rig.session(steps(bash("cat /mnt/memory/*/f; ls /mnt/memory"), inStore("rm f")), {
      session: { resources },
    });
    expect(resultsOf(await session.turn())).toEqual([
      expect.stringMatching(/^(ab|ba)team-notes\nteam-notes-2\n$/),
      expect.stringContaining("Read-only"),
    ]);
  });

  test("tells the model, once, of what it cannot save, and follows no link on the host", async () => {
    const outside = scratchFolder();
    writeFileSync(join(outside, "secret"), "canary");
    const id = await newStore({ "/keep": "kept" });
    const odd = String.raw`ln -s ${outside} dir; ln -s ${outside}/secret link; mkfifo pipe; printf '\xff' > binary; yes | head -c 200000 > large; echo fine > fine`;
    const session = await rig.session(
      steps(inStore(odd), inStore("true"), { text: "ok" }, inStore("cat dir/planted")),
      attached(id),
    );
    const [first, second] = resultsOf(await session.turn());
    for (const reason of [
      /link was not saved.*not a regular file/,
      /pipe was not/,
      /binary was not.*UTF-8/,
      /large was not.*larger than/,
    ])
      expect(first).toMatch(reason);
    expect([second, await contentOf(id)]).toEqual(["(no output)", { "/keep": "kept", "/fine": "fine\n" }]);

    await stores().memories.create(id, { path: "/dir/planted", content: "inside" });
    await stores().memories.create(id, { path: "/link", content: "overwritten" });
    expect(resultsOf(await session.turn())).toEqual(["inside"]);
    expect([readdirSync(outside), readFileSync(join(outside, "secret"), "utf8")]).toEqual([["secret"], "canary"]);
  });

  test("that is archived takes no write and no new session", async () => {
    const id = await newStore();
    const session = await rig.session(steps(inStore("echo x > f")), attached(id));
    await stores().archive(id);
    expect(resultsOf(await session.turn())[0]).toMatch(/was not saved.*archived/);
    await expect(rig.session(steps(), attached(id))).rejects.toThrow(/resources\[0\].*archived/);
    await stores().delete(id);
    await session.expectUsable();
  });
});

describe("search", () => {
  test("is a tool, which needs no sandbox", async () => {
    const id = await newStore({ "/herd.md": "The herd grazes by the river.", "/other.md": "Nothing." });
    await indexed(id, "river");
    const session = await rig.session(
      steps({ name: "memory_search", input: { query: "river" } }),
      attached(id, {}, { tools: [] }),
    );
    expect(resultsOf(await session.turn())).toEqual(["/mnt/memory/team-notes/herd.md:\nThe herd grazes by the river."]);
    expect(existsSync(session.folder)).toBe(false);
  });

  test("adds the most relevant memories at the start of each turn, if the agent asks for that", async () => {
    const id = await newStore({ "/herd.md": "The herd grazes by the river.", "/gate.md": "The gate code is 4711." });
    await indexed(id, "gate");
    const session = await rig.session(steps(bash("true")), attached(id, {}, { drover: { recall_memories: 1 } }));
    await session.turn("Where is the herd?");
    await session.turn("Open the gate.");
    const [first, , second] = session.requests.map(({ messages }) => messages.at(-1).text);
    expect([first.includes("river"), first.includes("4711"), second.includes("4711")]).toEqual([true, false, true]);
    expect(await session.facts("memory.recalled")).toHaveLength(2);
  });
});

describe("a dream", () => {
  const dreams = () => rig.client.beta.dreams;
  const ended = (id) => until(async () => [await dreams().retrieve(id)].find((dream) => dream.ended_at));

  async function dream(script, store, more = {}) {
    const past = await rig.session(steps());
    await past.turn("Always answer in French.");
    const inputs = [
      { type: "memory_store", memory_store_id: store },
      { type: "sessions", session_ids: [past.id] },
    ];
    return dreams().create({ inputs, model: `anthropic/${rig.model.add(script).id}`, ...more });
  }

  test("learns from transcripts into a copy of the store, through a crash, and outlives its session", async () => {
    const store = await newStore({ "/old.md": "old" });
    const { id, status } = await dream(
      steps(inStore("sleep 0.5; grep -rh French /mnt/session/transcripts >> learnt.md")),
      store,
    );
    expect(status).toBe("pending");
    await rig.server.restart();
    const done = await ended(id);
    expect(done).toMatchObject({ status: "completed", usage: { output_tokens: 10 } });
    expect(await contentOf(done.outputs[0].memory_store_id)).toEqual({
      "/old.md": "old",
      "/learnt.md": "Always answer in French.\n",
    });
    expect(await contentOf(store)).toEqual({ "/old.md": "old" });

    await rig.client.beta.sessions.delete(done.session_id);
    expect(await dreams().retrieve(id)).toEqual(done);
    await expect(dreams().cancel(id)).rejects.toThrow(/already completed/);
    expect((await dreams().list({ statuses: ["completed"] })).data).toEqual([done]);
    await dreams().archive(id);
    expect((await dreams().list()).data).toEqual([]);
  });

  test("in place holds its store until it is cancelled, and one that fails says why", async () => {
    const store = await newStore();
    const inPlace = { output_behavior: { type: "update_existing", memory_store_id: store } };
    const first = await dream(steps(inStore("echo x > f"), bash("sleep 600")), store, inPlace);
    await until(async () => (await memoriesOf(store)).length);
    await expect(dream(steps(), store, inPlace)).rejects.toMatchObject({ status: 409 });
    await expect(dreams().archive(first.id)).rejects.toThrow(/Cancel it first/);
    expect((await dreams().cancel(first.id)).status).toBe("canceled");

    const second = await dream(() => ({ error: { status: 401, message: "bad key" } }), store, inPlace);
    expect(await ended(second.id)).toMatchObject({
      status: "failed",
      error: { message: expect.stringContaining("bad key") },
    });
  });
});

import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { toFile } from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import { fold } from "../../src/session/evolve.ts";
import { lineOf } from "../../src/session/rewind.ts";
import { threadOf } from "../../src/session/threads/tree.ts";
import { firstBreak } from "../../src/store/chain.ts";
import { call, downloaded, obedient, order, output, shell } from "../support/obedient.ts";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import {
  asking,
  customTool,
  ofType,
  Rig,
  resultsOf,
  sharedRig,
  toolset,
  typesOf,
  userMessage,
} from "../support/rig.ts";

const rig = sharedRig();

/** What the model was last shown. */
const seenBy = (session) => JSON.stringify(session.requests.at(-1).messages);
const plain = (text) => text.split("\n[The sandbox")[0];
const refusal = (status, text) => ({ status, body: { error: { message: expect.stringContaining(text) } } });

describe("a fork", () => {
  test("has the conversation and the files of its event, and the two then go their own ways", async () => {
    const origin = await rig.session(obedient);
    const first = await shell(origin, "echo alpha > f; mkdir d; cd d; export V=1");
    await shell(origin, "echo beta > ../f; touch later; export V=2");
    const fork = await origin.fork(first.events.at(-1).id);
    expect(await fork.retrieve()).toMatchObject({ status: "idle", drover: { forked_from: { session_id: origin.id } } });

    expect(await output(fork, "cat ../f; ls; echo $V $PWD; echo gamma > ../f")).toMatch(
      /^alpha\n1 \/workspace\/d\n\n\[The sandbox was restored from its checkpoint/,
    );
    expect(seenBy(fork)).toContain("echo alpha");
    expect(seenBy(fork)).not.toContain("beta");
    expect(await output(origin, "cat ../f")).toBe("beta\n");
    expect(firstBreak({ tenant: "default", id: fork.id }, await fork.log())).toBeUndefined();
    expect((await fork.history()).slice(0, first.events.length)).toEqual(first.events);
  });

  test("can be made at every event of a turn, and comes back idle with every call closed", async () => {
    const origin = await rig.session(obedient);
    await shell(origin, "echo before > f");
    const { events, id } = await shell(origin, "echo after > f");
    const changedAt = events.findIndex((event) => event.id === id);
    for (const [index, event] of events.entries()) {
      const fork = await origin.fork(event.id);
      const history = await fork.history();
      expect(
        typesOf(history)
          .filter((type) => type.startsWith("session.status_"))
          .at(-1),
        event.type,
      ).toBe("session.status_idle");
      expect(resultsOf(history).length).toBe(ofType(history, "agent.tool_use").length);
      expect(ofType(history, "span.model_request_end").length).toBe(ofType(history, "span.model_request_start").length);
      expect(plain(await output(fork, "cat f")), event.type).toBe(index < changedAt ? "before\n" : "after\n");
    }
  });

  test("of a session at work leaves its running call out, and does not disturb it", async () => {
    const origin = await rig.session(obedient);
    await shell(origin, "touch early");
    await origin.send(userMessage(order("bash", { command: "touch late; until [ -e open ]; do sleep 0.02; done" })));
    await until(() => origin.file("late") === "");
    const fork = await origin.fork((await origin.log()).at(-1).id);
    expect(plain(await output(fork, "ls"))).toBe("early\n");
    expect(seenBy(fork)).toContain("interrupted this call");
    execFileSync("touch", [join(origin.workspace, "open")]);
    expect(resultsOf(await origin.settled())).toEqual(["(no output)", "(no output)"]);
  });

  test("stays whole when its origin is deleted, which takes along all that only the origin had", async () => {
    const upload = await rig.client.beta.files.upload({ file: await toFile(Buffer.from("uploaded\n"), "u.txt") });
    const origin = await rig.session(obedient, {
      session: { resources: [{ type: "file", file_id: upload.id, mount_path: "u.txt" }] },
    });
    await rig.client.beta.files.delete(upload.id);
    await origin.turn(`long ${"x".repeat(200_000)}`);
    const early = await shell(origin, "echo canary-shared | rev > f; echo out > /mnt/session/outputs/o");
    const middle = await shell(origin, "touch g");
    await shell(origin, "echo canary-origin | rev > f; touch /mnt/session/outputs/later");
    const fork = await origin.fork(middle.id);
    const grandchild = await fork.fork(early.id);

    await rig.client.beta.sessions.delete(origin.id);
    const canaries = async () => (await rig.server.stored.blobTexts()).join().match(/\w{6}-yranac/g) ?? [];
    await expect.poll(canaries, { timeout: 20_000 }).toEqual(["derahs-yranac"]);
    expect(plain(await output(fork, "rev f; ls; cat /mnt/session/uploads/u.txt"))).toBe(
      "canary-shared\nf\ng\nuploaded\n",
    );
    const files = await Array.fromAsync(rig.client.beta.files.list({ scope_id: fork.id }));
    expect(files.map(({ filename }) => filename).sort()).toEqual(["o", "u.txt"]);
    expect(await (await rig.client.beta.files.download((await fork.retrieve()).resources[0].file_id)).text()).toBe(
      "uploaded\n",
    );

    await rig.client.beta.sessions.delete(fork.id);
    expect(plain(await output(grandchild, "ls"))).toBe("f\n");
    await rig.client.beta.sessions.delete(grandchild.id);
    await expect.poll(canaries, { timeout: 20_000 }).toEqual([]);
  });

  test("can be made of an archived session, and once for one idempotency key", async () => {
    const origin = await rig.session(obedient);
    const { id: event_id } = await shell(origin, "echo kept > f");
    await rig.client.beta.sessions.archive(origin.id);
    await until(() => !existsSync(origin.folder));
    expect(readdirSync(await downloaded(origin))).toEqual(["f"]);
    const ask = () =>
      rig.http("POST", `/drover/v1/sessions/${origin.id}/fork`, { event_id }, { "idempotency-key": "fork-once" });
    expect((await ask()).body.id).toBe((await ask()).body.id);
    const fork = await origin.fork((await origin.history()).at(-1).id);
    expect(plain(await output(fork, "cat f"))).toBe("kept\n");
  });

  test("holds files that were uploaded and that no call has touched", async () => {
    const origin = await rig.session(obedient);
    await shell(origin, "true");
    const archive = execFileSync("tar", ["-c", "-C", import.meta.dirname, "branches.test.ts"]);
    expect((await origin.drover("PUT", "workspace", archive)).status).toBe(200);
    const fork = await origin.fork((await origin.turn("hello")).at(-1).id);
    expect(plain(await output(fork, "ls"))).toBe("branches.test.ts\n");
  });
});

describe("a rewind", () => {
  test("takes the conversation, files, outputs and blackboard back, erases nothing, and can itself be undone", async () => {
    const session = await rig.session(obedient);
    await session.drover("POST", "blackboard/plan", { value: "first" });
    const first = await shell(session, "echo alpha > f");
    await session.drover("POST", "blackboard/plan", { value: "second" });
    const second = await shell(session, "echo beta > f; touch /mnt/session/outputs/o; sleep 3012 &");
    const [before, usage, oldFolder] = [await session.log(), (await session.retrieve()).usage, session.folder];

    expect(await session.rewind(first.id)).toMatchObject({ id: session.id, status: "idle", usage });
    expect((await session.drover("GET", "blackboard/plan")).body).toMatchObject({ value: "first", version: 1 });
    expect(await Array.fromAsync(rig.client.beta.files.list({ scope_id: session.id }))).toEqual([]);
    expect(
      plain(
        await output(
          session,
          "cat f; ls /mnt/session/outputs; grep -l 3012 /proc/[0-9]*/cmdline 2>/dev/null | wc -l | tr 1 0",
        ),
      ),
    ).toBe("alpha\n0\n");
    expect(seenBy(session)).not.toContain("beta");
    expect((await session.log()).slice(0, before.length)).toEqual(before);
    expect(ofType(await session.history(), "session.updated")).toMatchObject([{ drover: { rewound_to: first.id } }]);
    await until(() => !existsSync(oldFolder));

    await session.rewind(second.events.at(-1).id);
    expect(plain(await output(session, "cat f"))).toBe("beta\n");
    expect(seenBy(session)).toContain("beta");
    expect(seenBy(session)).not.toContain("cmdline");
    expect((await session.drover("GET", "blackboard/plan")).body.value).toBe("second");
    expect((await Array.fromAsync(rig.client.beta.files.list({ scope_id: session.id }))).length).toBe(1);
    expect((await session.drover("GET", "context")).body.exact).toBe(true);
    expect(threadOf(fold(await session.log())).history.length).toBe(
      session.requests.at(-1).messages.filter(({ role }) => role !== "tool").length + 1,
    );
  });

  test("drops a pending approval, and tells the model which effects remain", async () => {
    const store = await rig.client.beta.memoryStores.create({ name: "notes" });
    const session = await rig.session(obedient, {
      agent: { tools: [asking("write"), customTool("send_mail")] },
      session: { resources: [{ type: "memory_store", memory_store_id: store.id }] },
    });
    const start = await session.turn("hello");
    const [mail] = (await call(session, "send_mail", {})).events.at(-1).stop_reason.event_ids;
    await session.exchange([{ type: "user.custom_tool_result", custom_tool_use_id: mail }]);
    await shell(session, "echo learnt > /mnt/memory/notes/n.md");
    const [write] = (await call(session, "write", { file_path: "f", content: "" })).events.at(-1).stop_reason.event_ids;

    expect((await session.rewind(start.at(-1).id)).status).toBe("idle");
    await session.send({ type: "user.tool_confirmation", tool_use_id: write, result: "allow" });
    expect(await output(session, "ls; cat /mnt/memory/notes/n.md")).toBe("learnt\n");
    expect(seenBy(session)).toMatch(
      /were not undone:\\n- a call to send_mail\\n- changes to the memory store at \/mnt\/memory\/notes/,
    );
    await session.expectUsable();
  });

  test("to the middle of a call closes it, and holds across kill -9", async () => {
    await using own = await new Rig().start();
    const session = await own.session(obedient, { agent: { tools: [toolset] } });
    await shell(session, "echo 1 > f");
    const { events } = await shell(session, "echo 2 > f");
    await session.rewind(ofType(events, "agent.tool_use")[0].id);
    await own.server.restart();
    expect(plain(await output(session, "cat f"))).toBe("1\n");
    expect(seenBy(session)).toContain("interrupted this call");
  });

  test("is refused while the session runs, and for an event that is not its own", async () => {
    const [session, other] = [await rig.session(obedient), await rig.session(obedient)];
    const [{ id }, foreign] = [await shell(session, "true"), await shell(other, "true")];
    for (const verb of ["fork", "rewind"]) {
      for (const event_id of [foreign.id, `${id.slice(0, -2)}zz`, "../x", ""])
        expect(await session.drover("POST", verb, { event_id })).toMatchObject(
          refusal(404, "event_id: names no event"),
        );
      expect(await session.drover("POST", verb, {})).toMatchObject(refusal(400, "event_id: is required"));
    }
    await session.send(userMessage(order("bash", { command: "sleep 60" })));
    expect(await session.drover("POST", "rewind", { event_id: id })).toMatchObject(refusal(400, "is running"));
    await session.exchange([{ type: "user.interrupt" }]);
    await session.rewind(id);
    await session.expectUsable();
  });

  test("leaves behind exactly the entries that it went back past", () => {
    const onLine = (rewinds) => [1, 2, 3, 4, 5, 6, 7, 8, 9].filter(lineOf(rewinds.map(([seq, to]) => ({ seq, to }))));
    expect(onLine([[5, 2]])).toEqual([1, 2, 5, 6, 7, 8, 9]);
    expect(
      onLine([
        [5, 2],
        [8, 6],
      ]),
    ).toEqual([1, 2, 5, 6, 8, 9]);
    expect(
      onLine([
        [5, 2],
        [8, 4],
      ]),
    ).toEqual([1, 2, 3, 4, 8, 9]);
    expect(
      onLine([
        [5, 2],
        [8, 5],
      ]),
    ).toEqual([1, 2, 5, 8, 9]);
  });
});

test("a diff lists what changed between two events, and the commands do the same", async () => {
  const session = await rig.session(obedient);
  const first = await shell(
    session,
    String.raw`printf 'a\nb\n' > text; echo x > gone; echo x > same; printf '\0a' > binary; touch tool`,
  );
  const second = await shell(
    session,
    String.raw`printf 'a\n\033[2Jc\n' > text; rm gone; touch same; printf '\0b' > binary; chmod +x tool; ln -s text link; mkdir d`,
  );
  const { body } = await session.drover("GET", `diff?from=${first.id}&to=${second.id}`);
  expect(body.data.map(({ path, status, patch }) => [path, status, patch])).toEqual([
    ["binary", "changed", null],
    ["d", "added", null],
    ["gone", "removed", "--- a/gone\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n"],
    ["link", "added", null],
    ["text", "changed", "--- a/text\n+++ b/text\n@@ -1,2 +1,2 @@\n a\n-b\n+\x1b[2Jc\n"],
    ["tool", "changed", null],
  ]);
  expect(body.data.at(-1)).toMatchObject({ before: { mode: "0644" }, after: { mode: "0755" } });
  expect((await session.drover("GET", "diff")).body.data.map(({ status }) => status)).toEqual(Array(6).fill("added"));

  const drover = (...args) =>
    launch(process.execPath, [droverBin, ...args, "--data", rig.server.data], { env: cleanEnv(rig.server.home) }).ended;
  const { stdout: patch } = await drover("diff", session.id, first.id);
  expect(patch).toContain("changed tool (0644, 0 bytes → 0755, 0 bytes)");
  const folder = await downloaded(session, `event_id=${first.id}`);
  execFileSync("git", ["apply"], { cwd: folder, input: patch });
  expect([readFileSync(join(folder, "text"), "utf8"), existsSync(join(folder, "gone"))]).toEqual([
    "a\n\x1b[2Jc\n",
    false,
  ]);

  const forkId = (await drover("fork", session.id)).stdout.trim();
  expect(await drover("rewind", session.id, first.id)).toMatchObject({ code: 0 });
  expect((await drover("diff", session.id, first.id)).stdout).toBe("");
  expect((await drover("diff", forkId, first.id)).stdout).toBe(patch);
  expect(await drover("rewind", session.id, "sevt_none")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("names no event"),
  });
});

test("what a background process wrote after the last call shows in a diff, and outlasts a rewind", async () => {
  const session = await rig.session(obedient);
  const { events } = await shell(
    session,
    "(until [ -e /workspace/go ]; do sleep 0.02; done; rm go; echo built > result) &",
  );
  execFileSync("touch", [join(session.workspace, "go")]);
  await until(() => session.file("result"));
  expect((await session.drover("GET", "diff")).body.data.map(({ path }) => path)).toEqual(["result"]);
  await session.rewind(events.at(-1).id);
  expect(plain(await output(session, "ls"))).toBe("(no output)");
  await session.rewind((await session.log()).find(({ fact }) => fact.type === "sandbox.changed").id);
  expect(plain(await output(session, "ls"))).toBe("result\n");
});

test("an output that a fork's first call removes leaves its list", async () => {
  const origin = await rig.session(obedient);
  const fork = await origin.fork((await shell(origin, "echo x > /mnt/session/outputs/draft")).id);
  await shell(fork, "cd /mnt/session/outputs; mv draft final");
  expect(
    (await Array.fromAsync(rig.client.beta.files.list({ scope_id: fork.id }))).map(({ filename }) => filename),
  ).toEqual(["final"]);
});

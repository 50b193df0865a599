/** @module-tag slow */
import { once } from "node:events";
import { createServer, request } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { file, tarOf } from "../support/archives.ts";
import { orderedSession, perform } from "../support/drivers.ts";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { customTool, ofType, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { Api, bound, calling, edge, named, succeeding, times } from "./support.ts";

const lowered = {
  sandboxMemoryBytes: 64 * 2 ** 20,
  sandboxDiskBytesMax: 8 * 2 ** 20,
  sandboxesLiveMax: 2,
  archiveNameCharsMax: 100,
  buildMs: 2000,
};
const [rig, small] = [sharedRig(), sharedRig({ lowered })];

/** What a session's first call is told, once its environment's build has run this script. */
async function built(on, setup_script) {
  const { id } = await new Api(on).post("/v1/environments", { name: "a", drover: { setup_script } });
  const { last } = await calling(on, [bash("echo built")], { session: { environment_id: id } });
  return { last, builds: await new Api(on).get(`/drover/v1/environments/${id}/builds`) };
}

describe("a sandbox with no quotas of its own", () => {
  bound(
    "sandboxProcessesMax",
    "with Drover's own",
    /limit of 1024 processes/,
    async (count) => {
      const forking = `mkfifo gate; for _ in {1..${count}}; do read <>gate & done; sleep 1; kill $(jobs -p); echo all`;
      expect((await succeeding(rig, [bash(forking)])).last).toBe("all\n");
    },
    { at: limits.sandboxProcessesMax - 8, step: 8 },
  );
  bound(
    "sandboxMemoryBytes",
    "one program",
    /memory limit of 64 MB/,
    (bytes) => succeeding(small, [bash(`python3 -c 'import time; held = b"x" * ${bytes}; time.sleep(2)'`)]),
    { at: lowered.sandboxMemoryBytes / 2, step: lowered.sandboxMemoryBytes / 2 + 2 ** 20 },
  );
  edge(
    "sandboxDiskBytesMax",
    "the model is told",
    async (bytes, isPast) => {
      // A count is made once the host has lost enough room. What others free meanwhile could hide that, but not from a new hand.
      const session = await orderedSession(small, {});
      await perform(session, `head -c ${bytes} /dev/urandom >a`);
      await small.server.killHand();
      expect((await perform(session, "true"))[0].includes("disk limit of 8 MB")).toBe(isPast);
    },
    { at: lowered.sandboxDiskBytesMax - 2 ** 17, step: 2 ** 17 },
  );
});

test("sandboxesLiveMax: the one longest unused loses its processes, and keeps its files", async () => {
  const sessions = [];
  const live = () => Promise.all(sessions.map(async (session) => (await session.sandbox()).state !== "stopped"));
  const add = async () => {
    sessions.push(await orderedSession(small, {}));
    await perform(sessions.at(-1), "echo kept >a; sleep 100 &");
  };
  await add();
  await add();
  expect(await live()).toEqual([true, true]);
  await add();
  expect(await live()).toEqual([false, true, true]);
  expect((await perform(sessions[0], "cat a"))[0]).toMatch(/^kept\n.*The sandbox was restarted/s);
});

test("quietPauseMs: a sandbox is paused after its call, and not before", async () => {
  const session = await orderedSession(rig, {});
  const [endedAt] = await perform(session, "date +%s%3N");
  await until(async () => (await session.sandbox()).state === "paused");
  expect(Date.now() - Number(endedAt)).toBeGreaterThanOrEqual(limits.quietPauseMs);
});

test("checkpointEveryMs: within a turn the next is stored by itself, and not before", async () => {
  const session = await rig.session(steps(bash("touch a"), bash("touch b"), bash("sleep 200")));
  await session.send(userMessage("go"));
  const stored = async () => (await session.log()).filter(({ fact }) => fact.type === "sandbox.checkpointed");
  await until(async () => (await stored()).flatMap(({ fact }) => fact.checkpoints).length === 2);
  const [first, second] = await stored();
  await session.exchange([{ type: "user.interrupt" }]);
  // The first store may have been slow enough to take in both.
  expect(
    second ? second.at - first.at : first.fact.checkpoints.length * limits.checkpointEveryMs,
  ).toBeGreaterThanOrEqual(limits.checkpointEveryMs);
});

edge("rewoundEffectsShown", "the rest are counted", async (count, isPast) => {
  const names = named(count);
  let step = 0;
  const replies = [{ text: "ready" }, { calls: names.map((name) => ({ name, input: {} })) }];
  const session = await rig.session(() => replies[step++] ?? { text: "done" }, {
    agent: { tools: names.map((name) => customTool(name)) },
  });
  const start = (await session.turn()).at(-1);
  const calls = ofType(await session.turn(), "agent.custom_tool_use");
  await session.send(...calls.map(({ id }) => ({ type: "user.custom_tool_result", custom_tool_use_id: id })));
  await until(() => step === 3);
  await session.settled();
  await session.rewind(start.id);
  await session.turn();
  const told = session.requests
    .at(-1)
    .messages.map(({ text }) => text)
    .join("\n");
  const shown = names.slice(0, limits.rewoundEffectsShown).map((name) => `- a call to ${name}`);
  expect(told.match(/^- .*?(n\d+|more)/gm)).toEqual([...shown, ...(isPast ? ["- 1 more"] : [])]);
});

test("forwardRedialMs: port-forward dials again and again, with that pause", async () => {
  const dials = [];
  const server = createServer((_, reply) => {
    reply
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ drover: { sandboxes: [{ name: "main" }] } }));
  });
  server.on("upgrade", (_, socket) => {
    dials.push(performance.now());
    socket.end("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: drover-tcp\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const env = cleanEnv(scratchFolder(), {
    DROVER_URL: `http://127.0.0.1:${server.address().port}`,
    DROVER_API_KEY: apiKey,
  });
  const { child } = launch(process.execPath, [droverBin, "port-forward", "sesn_a", "80", "--local-port", "0"], { env });
  onTestFinished(() => {
    child.kill();
    server.close();
  });
  await until(() => dials.length >= 3);
  expect(dials[2] - dials[0]).toBeGreaterThan(1.9 * limits.forwardRedialMs);
});

describe("an image", () => {
  const bashFile = file("bin/bash", "#!", 0o755);

  test.for([3, 20])("imageImportsAtOnceMax: of %i that are under way, the others are refused", async (count) => {
    const [archive, statuses] = [tarOf(bashFile), []];
    const uploads = times(count, () => {
      const init = { method: "POST", headers: { "x-api-key": apiKey }, agent: false };
      const upload = request(`${rig.server.url}/drover/v1/images?name=a`, init).on("error", () => {});
      upload.on("response", (reply) => statuses.push(reply.resume().statusCode)).write(archive.subarray(0, 512));
      return upload;
    });
    const refused = count - limits.imageImportsAtOnceMax;
    await until(() => statuses.length >= refused);
    for (const upload of uploads) upload.end(archive.subarray(512));
    await until(() => statuses.length === count);
    expect(statuses).toEqual(times(count, (at) => (at < refused ? 429 : 200)));
  });

  edge(
    "archiveNameCharsMax",
    "with the folders that it implies",
    async (chars, isPast) => {
      const archive = tarOf(bashFile, file("n".repeat(chars - "bin/bash".length - "bin".length)));
      const { status, body } = await small.http("POST", "/drover/v1/images?name=a", archive);
      expect([status, body.error?.message]).toEqual(
        isPast ? [413, expect.stringMatching(/100 characters/)] : [200, undefined],
      );
    },
    { at: lowered.archiveNameCharsMax },
  );
});

describe("a build", () => {
  test("buildMs: in time, and late", async () => {
    const [inTime, late] = await Promise.all([built(rig, "sleep 3"), built(small, "sleep 200")]);
    expect([inTime.last, late.builds.data[0].status]).toEqual(["built\n", "failed"]);
    expect(late.last).toMatch(/setup_script failed.*timed out/s);
  });

  edge("buildLogCharsShown", "the model is shown the end", async (chars, isPast) => {
    const frame = "# setup_script\n\n[exit code 1]\n".length;
    const { last, builds } = await built(rig, `printf %0${chars - frame}d 0; false`);
    const [{ log }] = builds.data;
    expect(log).toHaveLength(chars);
    expect(last.endsWith(`failed.\n${log.slice(+isPast).trimEnd()}`), last).toBe(true);
  });
});

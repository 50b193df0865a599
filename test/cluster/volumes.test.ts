import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, globSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { configSchema } from "../../src/config/schema.ts";
import { namedVolumes } from "../../src/config/volumes.ts";
import { filesHolding } from "../audit/support.ts";
import { installMs, orderedSession, orders, perform } from "../support/drivers.ts";
import { dropRoot } from "../support/ordinary-user.ts";
import { descendantsOf, isAlive, until } from "../support/processes.ts";
import { provideRclone } from "../support/rclone.ts";
import { ofType, Rig, type TestSession, toolset, unfenced } from "../support/rig.ts";
import { relayToS3 } from "../support/s3.ts";
import { ownFolder, twoVolumes, usualVolumes, volumeAt, volumeEnv } from "../support/volumes.ts";

/** As root, so it mounts with FUSE. */
const rig = new Rig();
/** Its user cannot open /dev/fuse, so it copies. */
const plain = new Rig();

const relays = {
  counted: await relayToS3(),
  mounted: await relayToS3(),
  copied: await relayToS3(),
  silent: await relayToS3(),
};

beforeAll(async () => {
  const volumes = {
    ...usualVolumes,
    theirs: volumeAt("theirs", { tenants: ["another"] }),
    refused: volumeAt("data", { secret_access_key_env: "WRONG_SECRET" }),
    ...Object.fromEntries(
      Object.entries(relays).map(([name, { endpoint }]) => [name, { ...usualVolumes.own, endpoint }]),
    ),
  };
  const env = { ...volumeEnv, WRONG_SECRET: "not-the-secret" };
  dropRoot(plain.server);
  for (const { server } of [rig, plain]) await provideRclone(server.home);
  await Promise.all([rig, plain].map((each) => each.start({ config: { volumes }, env })));
}, installMs);

afterAll(() => Promise.all([rig, plain].map((each) => each[Symbol.asyncDispose]())));

const run = async (...given: Parameters<typeof perform>) => (await perform(...given)).map(unfenced);
const mountPointOf = ([first]: { command: string }[]) => /\S*\/drover-volume-\w+/.exec(first?.command ?? "")?.[0] ?? "";
const sessionWith = (on: Rig, ...volumes: object[]): Promise<TestSession> => orderedSession(on, { volumes });

describe.concurrent("volumes", () => {
  // The drivers' contract has the same of a mount.
  test("copied: a sandbox sees only its folders, and a write is in the bucket by its result", async () => {
    const { own, mounts, expectShown } = await twoVolumes();
    const session = await sessionWith(plain, ...mounts);
    await expectShown(plain, session);
    await plain.client.beta.sessions.delete(session.id);
    await until(() => !existsSync(session.folder));
    expect(Object.keys(await own.stored())).toHaveLength(3);
  });

  test("a file is loaded when it is first read, and then comes from the cache", async () => {
    const own = ownFolder("counted");
    await own.put("large", randomBytes(3_000_000));
    const session = await sessionWith(rig, { ...own.mount, access: "read_only" });
    const megabytes = () => Math.round(relays.counted.state.received / 1e6);
    expect([await run(session, "stat -c %s /mnt/own/large"), megabytes()]).toEqual([["3000000\n"], 0]);
    const reading = "cat /mnt/own/large | wc -c";
    expect(await run(session, reading)).toEqual(["3000000\n"]);
    // More than once, if a try has timed out.
    const loaded = megabytes();
    expect(loaded).toBeGreaterThanOrEqual(3);
    expect([await run(session, reading), megabytes()]).toEqual([["3000000\n"], loaded]);
  });

  test("a file that is larger than the sandbox's disk can be read, and the cache is trimmed", async () => {
    const own = ownFolder();
    await own.put("large", randomBytes(24_000_000));
    const volumes = [own.mount, { ...own.mount, access: "read_only", mount_path: "/mnt/same" }];
    const session = await orderedSession(rig, { volumes, quotas: { disk_mb: 16 } });
    expect(await run(session, "cat /mnt/own/large /mnt/same/large | wc -c")).toEqual(["48000000\n"]);
    await until(() => globSync("cache/**/large", { cwd: session.folder }).length === 0);
  });

  test.for([
    ["mounted", rig],
    ["copied", plain],
  ] as const)("%s: a write that S3 does not take is told of, and stored once it is back", async ([name, on]) => {
    const own = ownFolder(name);
    const session = await sessionWith(on, own.mount);
    await run(session, "ls /mnt/own");
    relays[name].become("cut");
    expect((await run(session, "echo kept >/mnt/own/a"))[0]).toContain("not stored yet");
    expect(await own.stored()).toEqual({});
    relays[name].become("well");
    expect(await run(session, "echo ok")).toEqual(["ok\n"]);
    expect(await own.stored()).toEqual({ a: "kept\n" });
  });

  test("a sandbox that waits on a silent S3 can be stopped", async () => {
    const own = ownFolder("silent");
    await own.put("a", "x");
    const session = await sessionWith(rig, own.mount);
    relays.silent.become("silent");
    await session.send({
      type: "user.message",
      content: [{ type: "text", text: orders("touch begun; cat /mnt/own/a") }],
    });
    await until(() => session.file("begun") !== undefined);
    const point = mountPointOf(own.processes(rig));
    expect(existsSync(point)).toBe(true);
    await session.send({ type: "user.interrupt" });
    await session.settled();
    await rig.client.beta.sessions.delete(session.id);
    await until(() => !existsSync(session.folder) && !existsSync(point) && own.processes(rig).length === 0);
  });

  test("a copy sends no link back, and says so", async () => {
    const own = ownFolder();
    const [result] = await run(await sessionWith(plain, own.mount), "cd /mnt/own; ln -s /etc link; echo x >file");
    expect(result).toContain('and not: "link"');
    expect(await own.stored()).toEqual({ file: "x\n" });
  });

  test("a file that is still open is told of, and outlives rclone", async () => {
    const own = ownFolder();
    const session = await sessionWith(rig, own.mount);
    const [holding] = await run(
      session,
      "{ echo open; touch wrote; sleep 300; } >/mnt/own/a & until [ -e wrote ]; do :; done",
    );
    expect(holding).toMatch(/not stored yet, as they are still open.*"a"/);
    const point = mountPointOf(own.processes(rig));
    // Newer versions keep from everyone the methods that the hand needs, unless they ask for a password.
    const socketPath = /unix:\/\/(\S+\.sock)/.exec(own.processes(rig)[0]?.command ?? "")?.[1] ?? "none";
    const [reply] = await once(request({ socketPath, path: "/vfs/queue", method: "POST" }).end(), "response");
    expect(reply.resume().statusCode).toBe(401);
    process.kill(own.processes(rig).find(({ command }) => /^\S*rclone mount/.test(command))?.pid ?? NaN, "SIGKILL");
    await until(() => !existsSync(point));
    expect((await run(session, "cat /mnt/own/a"))[0]).toMatch(/^open\n.*The sandbox was restarted/s);
    expect(await own.stored()).toEqual({ a: "open\n" });
  });

  test("a rewind leaves a volume as it is, and no checkpoint holds it", async () => {
    const own = ownFolder();
    const session = await sessionWith(rig, own.mount);
    const [first] = ofType(await session.turn(orders("echo 1 >mine")), "agent.tool_result");
    await run(session, "echo 2 >mine; echo stays >/mnt/own/a");
    expect((await session.drover("GET", "diff")).body.data).toMatchObject([{ path: "mine" }]);
    await session.rewind(first.id);
    expect((await run(session, "cat mine /mnt/own/a"))[0]).toMatch(/^1\nstays\n/);
  });

  test("a volume marks its session, and under auto a writable one then makes a command ask", async () => {
    const tools = [{ ...toolset, default_config: { permission_policy: { type: "auto" } } }];
    const secondStop = async (mount: object, trusted_sources: string[] = []) => {
      const session = await orderedSession(
        rig,
        { volumes: [mount] },
        { agent: { tools, drover: { trusted_sources } } },
      );
      await run(session, "true");
      const stop = (await session.turn(orders("true"))).at(-1);
      return [(await session.retrieve()).drover.marks, stop.stop_reason.type];
    };
    const { mount } = ownFolder();
    expect(await secondStop({ name: "data" })).toEqual([["volume:data"], "end_turn"]);
    expect(await secondStop(mount)).toEqual([["volume:own"], "requires_action"]);
    expect(await secondStop(mount, ["volume:own"])).toEqual([[], "end_turn"]);
  });

  test.for([rig, plain])("wrong keys are named as the cause", async (on) => {
    const [result] = await run(await sessionWith(on, { name: "refused" }), "ls /mnt/volumes/refused");
    expect(result).toContain("its storage refuses the credentials");
  });

  test("an environment may mount only what its tenant is offered", async () => {
    const { data } = (await rig.http("GET", "/drover/v1/volumes")).body;
    expect(data[0]).toEqual({ type: "volume", name: "data", description: "Shared data", access: "read_only" });
    expect(JSON.stringify(data)).not.toContain("theirs");
    const refusals: [object[], string][] = [
      [[{ name: "theirs" }], "there is no volume named theirs"],
      [[{ name: "data", access: "read_write" }], "may only be read"],
      [[{ name: "data", mount_path: "/mnt/session/x" }], "must lie outside"],
      [[{ name: "data", mount_path: "/workspace" }], "must be /mnt/NAME"],
      [[{ name: "data" }, { name: "own", mount_path: "/mnt/volumes" }], "none inside another"],
      ...["..", "a/../..", "/a", "a//b", ".", "%2e%2e", "．．", "a\\..", "{tenant}"].map(
        (folder): [object[], string] => [[{ name: "own", folder }], "drover.volumes[0].folder"],
      ),
    ];
    for (const [volumes, message] of refusals) {
      const { status, body } = await rig.http("POST", "/v1/environments", { name: "e", drover: { volumes } });
      expect([status, body.error?.message]).toEqual([400, expect.stringContaining(message)]);
    }
  });
});

test("the operator is told of a volume that would show too much, or cannot work", () => {
  const problem = (volume: object, env = {}) => {
    try {
      return namedVolumes(configSchema.parse({ volumes: { v: volume } }).volumes, env);
    } catch (error) {
      return String(error);
    }
  };
  expect(problem({ url: "s3://bucket/x{tenant}" })).toContain("as the whole name of a folder");
  expect(problem({ url: "s3://bucket", access: "read_write" })).toContain("is required");
  expect(problem({ url: "s3://bucket", access_key_id_env: "A", secret_access_key_env: "B" })).toContain("A is not set");
  const blobs = { DROVER_BLOB_URL: "s3://bucket/blobs" };
  for (const url of ["s3://bucket", "s3://bucket/blobs/x", "s3://bucket/{tenant}"])
    expect(problem({ url }, blobs)).toContain("overlaps DROVER_BLOB_URL");
  expect(problem({ url: "s3://bucket/blobs2" }, blobs)).toMatchObject([{ tenants: ["default"] }]);
});

test("a hand that is killed leaves no process, mount or key behind", async () => {
  const own = ownFolder();
  const session = await sessionWith(rig, own.mount);
  await run(session, "echo x >/mnt/own/a");
  const [processes, point] = [descendantsOf(rig.server.handPid), mountPointOf(own.processes(rig))];
  expect(readFileSync(`/proc/${rig.server.handPid}/mountinfo`, "utf8")).toContain(` ${point} `);
  await rig.server.killHand();
  await until(() => !existsSync(point) && !processes.some(({ pid }) => isAlive(pid)));
  for (const { server } of [rig, plain]) expect(filesHolding(server.data, volumeEnv.VOLUME_SECRET)).toEqual([]);
  expect((await run(session, "cat /mnt/own/a"))[0]).toMatch(/^x\n/);
});

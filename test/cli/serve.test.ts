import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { describe, expect, test } from "vitest";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { Rig, resultsOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { ServerProcess } from "../support/server-process.ts";

async function refusal(args, { home = scratchFolder(), env = {} } = {}) {
  const { code, output } = await launch(process.execPath, [droverBin, "serve", "--port", "0", ...args], {
    cwd: home,
    env: cleanEnv(home, env),
  }).ended;
  expect([code, output.trim().split("\n").length], output).toEqual([1, 1]);
  return output;
}

test("a first start makes a key, shows it once, and keeps only its digest", async () => {
  await using server = await new ServerProcess({ env: { DROVER_API_KEY: undefined } }).start();
  const [key] = /drv_\w+/.exec(server.output);
  await server.restart("SIGTERM");
  const list = async (kind) => (await fetch(`${server.url}/v1/${kind}`, { headers: { "x-api-key": key } })).json();
  expect([(await list("agents")).data, (await list("environments")).data]).toMatchObject([
    [{ id: "agent_starter" }],
    [{ id: "env_starter" }],
  ]);
  expect(server.output.match(/drv_\w+/g)).toHaveLength(1);
  expect(readFileSync(join(server.data, "drover.sqlite"), "latin1")).not.toContain(key);
  expect(server.output).toContain("Memory search is by text alone.");
  expect(statSync(server.data).mode & 0o777).toBe(0o700);

  server.setup.env.DROVER_API_KEY = "its-replacement";
  await server.restart("SIGTERM");
  expect((await list("agents")).error.type).toBe("authentication_error");
});

test("an idle server loads no library that only some servers use, and a small command does not load the server", async () => {
  await using server = new ServerProcess({ env: { ANTHROPIC_BASE_URL: "http://127.0.0.1:9" } });
  const [hook, list] = [join(server.home, "hook.cjs"), join(server.home, "loaded")];
  writeFileSync(
    hook,
    `require("node:module").registerHooks({ load(url, context, next) {
      if (url.startsWith("file:")) require("node:fs").appendFileSync(${JSON.stringify(list)}, url + "\\n");
      return next(url, context);
    } });`,
  );
  /** The bundle says above each module where it is from. */
  function takeLibraries() {
    const urls = readFileSync(list, "utf8").trim().split("\n");
    rmSync(list);
    const text = urls.map((url) => `${url}\n${readFileSync(new URL(url), "utf8")}`).join("\n");
    const places = text.matchAll(/^(?:\/\/ |file:\S*)node_modules\/((?:@[\w-]+\/)?[\w.-]+)/gm);
    return [...new Set(Array.from(places, ([, name]) => name))].sort();
  }

  server.command = [process.execPath, "--require", hook, droverBin];
  await server.start();
  await server.stop();
  // A library that is added here costs every start. yaml is for this server's drover.yaml.
  const always = "@hono/node-server acorn commander get-port hono image-size ipaddr.js kysely lru-cache p-queue";
  const loaded = takeLibraries();
  expect(loaded).toContain("kysely");
  expect(`${always} standardwebhooks tar yaml zod`.split(" ")).toEqual(expect.arrayContaining(loaded));

  await launch(process.execPath, ["--require", hook, droverBin, "ps", "--help"], { env: cleanEnv(server.home) }).ended;
  expect(takeLibraries()).toEqual(["commander", "eventsource-parser"]);
});

describe("one clear sentence, and nothing lost, for", () => {
  test("a port in use", async () => {
    using taken = await onLoopback(createServer());
    expect(await refusal(["--port", `${taken.port}`])).toMatch(
      `Cannot listen on 127.0.0.1:${taken.port}: the port is already in use`,
    );
  });

  test("a second server on one data folder", async () => {
    await using rig = await new Rig().start();
    expect(await refusal(["--data", rig.server.data])).toMatch(/^Another Drover server is already using/);
    expect(Number(readFileSync(join(rig.server.data, "drover.pid"), "utf8"))).toBe(rig.server.running.child.pid);
    expect(await rig.calls(bash("echo unharmed"))).toEqual(["unharmed\n"]);
  });

  test("a data folder from a newer version", async () => {
    await using server = await new ServerProcess().start();
    await server.stop();
    const file = join(server.data, "drover.sqlite");
    {
      using database = new DatabaseSync(file);
      database.exec("insert into migrations values (999)");
    }
    const before = readFileSync(file);
    expect(await refusal(["--data", server.data])).toMatch(/written by a newer Drover/);
    expect(readFileSync(file).equals(before)).toBe(true);
  });

  test("the variables of a cluster, and a missing configuration", async () => {
    expect(await refusal([], { env: { DROVER_DATABASE_URL: "postgres://127.0.0.1/x" } })).toMatch(
      /^A node of a cluster also needs DROVER_BLOB_URL/,
    );
    expect(await refusal(["--config", "absent.yaml"])).toMatch(/^Cannot read absent.yaml/);
  });

  test("a mistake in drover.yaml", async () => {
    const home = scratchFolder();
    writeFileSync(join(home, "drover.yaml"), "\ufeff# saved on Windows\r\nmodles:\r\n  a: 1\r\n");
    expect(await refusal([], { home })).toBe(
      `${home}/drover.yaml, line 2: modles: is not a known key. Did you mean models?\n`,
    );
  });

  test("a full disk, after which the work goes on by itself", async () => {
    await using rig = new Rig();
    const { server } = rig;
    // The data folder is a small tmpfs that only this server can see.
    const namespace = process.getuid() === 0 ? ["--mount"] : ["--mount", "--map-current-user", "--keep-caps"];
    const plain = process.getuid() === 0 ? "" : "setpriv --inh-caps=-all --ambient-caps=-all";
    const script = `mkdir -p "$0" && mount -t tmpfs -o size=8m tmpfs "$0" && exec ${plain} "$@"`;
    server.command = ["unshare", ...namespace, "sh", "-c", script, server.data, ...server.command];
    await rig.start();
    const filler = `/proc/${server.running.child.pid}/root${server.data}/filler`;
    const { promise, resolve } = Promise.withResolvers();
    const session = await rig.session(steps(bash("echo x >> n"), () => promise, bash("cat n")));
    await session.send(userMessage("go"));
    await until(() => session.requests.length === 2);

    expect(() => writeFileSync(filler, Buffer.alloc(9 * 2 ** 20))).toThrow(/ENOSPC/);
    await expect(session.send(userMessage("refused"))).rejects.toMatchObject({
      status: 507,
      message: expect.stringContaining("is full"),
    });
    resolve({ calls: [bash("echo y >> n")] });
    await server.running.printed(/disk that holds Drover's data is full/);
    expect((await session.retrieve()).status).toBe("running");

    rmSync(filler);
    const events = await session.settled();
    expect(resultsOf(events).at(-1)).toBe("x\ny\n");
    expect(JSON.stringify(events)).not.toContain("refused");
  });
});

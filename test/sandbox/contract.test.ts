import { randomBytes } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { release } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { toFile } from "@anthropic-ai/sdk";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../src/cli/client.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { proxyPort } from "../../src/protocol/egress.ts";
import { isolations } from "../../src/protocol/sandbox.ts";
import { newSecret, siteAt, vaultWith } from "../proxy/world.ts";
import { installMs, orderedSession, orders, perform, provideDriver } from "../support/drivers.ts";
import { trustTestCa } from "../support/https.ts";
import { bashServer, mcpResultsOf, runningServer } from "../support/mcp.ts";
import { onLoopback } from "../support/network.ts";
import { dropRoot } from "../support/ordinary-user.ts";
import { descendantsOf, isAlive, statusField, until } from "../support/processes.ts";
import { provideRclone } from "../support/rclone.ts";
import { providerKey, Rig, resultsOf, type TestSession, userMessage } from "../support/rig.ts";
import { importRootfs } from "../support/rootfs.ts";
import { bash } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";
import { twoVolumes, usualVolumes, volumeEnv } from "../support/volumes.ts";

/** What every driver must do. A microVM takes seconds to boot, so the tests of a driver run in order and share sandboxes. */

const large = randomBytes(2_000_000);
const site = await onLoopback(
  createServer((request, response) => {
    const answer = (sent: Buffer) => (request.url === "/large" ? large : `${request.url} ${sent.equals(large)}\n`);
    void buffer(request).then((sent) => response.end(answer(sent)));
  }),
  "127.0.0.2",
);
afterAll(() => site[Symbol.dispose]());
const siteUrl = `http://127.0.0.2:${site.port}`;
const api = await siteAt("127.0.0.4");
const secret = newSecret();
const setup = {
  config: { egress: { allow_private: ["127.0.0.2", api.host] }, volumes: usualVolumes },
  env: { HOST_ONLY: "canary-variable", ...trustTestCa, ...volumeEnv },
};
const networked = async (rig: Rig) => ({
  config: { networking: { type: "unrestricted" } },
  session: { vault_ids: [(await vaultWith(rig, [api.host], { KEY: secret })).id] },
});
const basic = `Basic ${btoa(`me:${secret}`)}`;

const tool = (name: string, input: object) => ({ name, input });

for (const driver of isolations)
  describe(driver, { tags: driver === "microvm" ? ["slow"] : [], timeout: 480_000 }, () => contract(driver));

function contract(driver: (typeof isolations)[number]) {
  const rig = new Rig();
  let session: TestSession;
  let volumes: Awaited<ReturnType<typeof twoVolumes>>;
  const run = (...calls: Parameters<typeof orders>) => perform(session, ...calls);
  const paused = () => until(async () => (await session.sandbox()).state === "paused", 60_000);
  const appears = (name: string) => until(() => session.file(name) !== undefined, 60_000);
  const handsProcesses = () => descendantsOf(rig.server.handPid).map(({ pid }) => pid);
  const guestProcesses = () =>
    descendantsOf(rig.server.handPid).flatMap(({ pid, command }) => (command.includes("rclone") ? [] : pid));

  beforeAll(async () => {
    await provideDriver(driver, rig.server.home);
    await provideRclone(rig.server.home);
    await rig.start(setup);
    volumes = await twoVolumes();
    const equipped = { ...(await networked(rig)), agent: runningServer(bashServer) };
    session = await orderedSession(rig, { driver, quotas: { memory_mb: 512 }, volumes: volumes.mounts }, equipped);
  }, installMs);
  afterEach(() => rig.expectNoFaults());
  afterAll(() => rig[Symbol.asyncDispose]());

  test("the six tools work, on the kernel that the environment chose", async () => {
    const long = `${"x".repeat(1_000_000)}end`;
    const results = await run(
      tool("write", { file_path: "src/a.txt", content: "one\ntwo\n" }),
      tool("edit", { file_path: "src/a.txt", old_string: "two", new_string: "zwei" }),
      "head -c 1000000 /dev/zero | tr -c x x >long; printf tail >>long",
      tool("edit", { file_path: "long", old_string: "tail", new_string: "end" }),
      "ln -s src/a.txt link; ls -l link | cut -c1; id -un; echo e >/dev/stderr; echo o >/dev/stdout; exit 3",
      "uname -r",
    );
    expect(results[4]).toBe("l\nagent\no\ne\n[exit code 3]");
    expect(results[5]).toMatch({ bubblewrap: release(), gvisor: "4.4.0", microvm: "-cloud-amd64" }[driver]);
    expect([session.file("src/a.txt"), session.file("long") === long]).toEqual(["one\nzwei\n", true]);
    const sideBySide = await run(
      tool("read", { file_path: "link" }),
      tool("glob", { pattern: "**/*.txt" }),
      tool("grep", { pattern: "zw.i" }),
    );
    expect(sideBySide.toSorted()).toEqual(["/workspace/src/a.txt", "one\nzwei\n", "src/a.txt:2:zwei\n"]);
  });

  test("the shell looks lasting, and nothing waits for input", async () => {
    const results = await run(
      "cd /tmp; export V=kept; f() { echo in f; }; set -e; false",
      'echo "$PWD $V"; f; cd /workspace',
      "cat; read -r line </dev/tty",
      // Bash loses a signal that reaches its child between fork and exec.
      "sleep 300 & until grep -q sleep /proc/$!/comm; do :; done; kill %1; wait; echo spared",
      "kill 0",
      String.raw`printf 'a\0b\0'`,
    );
    expect(results.slice(1)).toEqual([
      "/tmp kept\nin f\n",
      expect.stringMatching(/\/dev\/tty: .*\n\[exit code 1\]$/),
      "spared\n",
      expect.stringMatching(/killed|exit code/),
      "a\0b\0",
    ]);
  });

  test("a flood of output keeps its head, its tail and an exact count", async () => {
    const [flood] = await run("echo first; yes | head -c 5000000; echo last");
    expect(flood).toMatch(/^first\n[y\n]+\[… 4970011 bytes left out …\][y\n]+last\n$/);
  });

  test("a background process lives on, and its later output reaches no call", async () => {
    const noisy = "(while :; do echo noise; echo noise >&2; : >/tmp/tick; sleep 0.1; done) & echo $! >/tmp/noisy";
    const next =
      "for _ in 1 2; do rm -f /tmp/tick; until [ -e /tmp/tick ]; do sleep 0.1; done; done; kill $(</tmp/noisy)";
    expect((await run(noisy, `${next}; echo quiet`))[1]).toBe("quiet\n");
  });

  test("an interrupt or a deadline ends the command's whole tree, and spares earlier work", async () => {
    await run("sleep 301 & echo $! >/tmp/earlier");
    const stubborn = "trap '' TERM; echo begun; timeout 400 sleep 302 & setsid -w sh -c ': >begun; exec sleep 302'";
    await session.send(userMessage(orders(stubborn)));
    await appears("begun");
    const events = await session.exchange([{ type: "user.interrupt" }]);
    expect(resultsOf(events)).toEqual([
      "begun\n[The user interrupted this command.]\n[Changes to volumes may not be stored yet.]",
    ]);
    expect(
      await run(
        bash("sleep 302", { timeout_ms: 300 }),
        "while grep -qsxz '30[2]' /proc/[0-9]*/cmdline; do :; done; kill $(</tmp/earlier)",
      ),
    ).toEqual(["[The command timed out after 300 ms and was stopped.]", "(no output)"]);
  });

  test("it sees no file, variable, process or network of the host's, and writes only where it should", async () => {
    writeFileSync(join(rig.server.home, "secret"), "canary-file");
    const [seen, processes, network, writable] = await run(
      String.raw`cat ${rig.server.home}/secret; ls /root /home /hand; env; cat /proc/[0-9]*/{environ,cmdline} | tr '\0' '\n'`,
      "cat /proc/[0-9]*/comm 2>/dev/null | sort -u | grep -vxE 'cat|sort|grep'",
      `echo >/dev/tcp/127.0.0.1/${new URL(rig.server.url).port}; grep : /proc/net/dev | grep -v lo:`,
      "for path in / /usr /etc /run/drover /mnt/session /tmp /dev/shm ~ .; do : 2>/dev/null >$path/probe && echo $path; done; grep CapEff /proc/self/status; unshare -U true 2>/dev/null",
    );
    expect(seen).toContain("/home:\nagent\n");
    expect(seen).toContain("cannot access '/hand'");
    for (const canary of ["canary-file", "canary-variable", providerKey, apiKey]) expect(seen).not.toContain(canary);
    expect(processes).toBe("bash\nsocat\n");
    expect(network).toMatch(/^(.*Connection refused\n)+\[exit code 1\]$/);
    expect(writable).toBe("/tmp\n/dev/shm\n/home/agent\n.\nCapEff:\t0000000000000000\n[exit code 1]");
    const users = new Set(guestProcesses().map((pid) => statusField(pid, "Uid")));
    expect([...users].filter(Number.isInteger)).toEqual([process.getuid?.() || 65533]);
  });

  test("mounts carry files both ways while it runs", async () => {
    const { files, sessions } = rig.client.beta;
    const mount = async (content: string) => {
      const { id } = await files.upload({ file: await toFile(Buffer.from(content), "note") });
      return sessions.resources.add(session.id, { type: "file", file_id: id, mount_path: "/note" });
    };
    const look = "cat /mnt/session/uploads/note";
    expect(await run(look)).toEqual([expect.stringContaining("No such file")]);
    const first = await mount("first");
    expect(await run(look)).toEqual(["first"]);
    await sessions.resources.delete(first.id, { session_id: session.id });
    await mount("other");
    expect(await run(`${look}; echo made >/mnt/session/outputs/made`)).toEqual(["other"]);
    const made = (await files.list({ scope_id: session.id })).data.find(({ filename }) => filename === "made");
    expect(await (await files.download(made.id)).text()).toBe("made\n");
  });

  test("a sandbox sees only its folders, and a write is in the bucket by its result", () =>
    volumes.expectShown(rig, session));

  test("the proxy carries large bodies both ways and many connections at once, and applies its rules", async () => {
    const [echoed, many, refused] = await run(
      `curl -sS -o /tmp/large ${siteUrl}/large; curl -sS --data-binary @/tmp/large ${siteUrl}/back`,
      `curl -s --no-progress-meter --parallel --parallel-immediate '${siteUrl}/[1-24]' | sort -u | wc -l`,
      `curl -s -o /dev/null -w '%{http_code}' http://127.0.0.3:${site.port}/`,
    );
    expect([echoed, many, refused]).toEqual(["/back true\n", "24\n", expect.stringMatching(/^403/)]);
  });

  test("curl and git trust the proxy, which adds a secret inside HTTPS", async () => {
    await run(
      `curl -sS -u me:$KEY ${api.https}/${driver}`,
      `git -c http.extraHeader="x-key: $KEY" ls-remote ${api.https}/${driver}`,
    );
    expect(api.at(`/${driver}`)).toMatchObject([{ headers: { authorization: basic } }]);
    expect(api.at(`/${driver}/info/refs?service=git-upload-pack`)).toMatchObject([{ headers: { "x-key": secret } }]);
  });

  test("a forwarded port answers after the client has closed its half", async () => {
    const server =
      "socat -t 300 TCP-LISTEN:8000,fork,reuseaddr EXEC:'tail -c 1500000' &>/dev/null & echo $! >/tmp/server";
    await run(`${server}; until : </dev/tcp/127.0.0.1/8000; do sleep 0.1; done 2>/dev/null`);
    const client = new Client(() => ({ url: rig.server.url, key: apiKey }));
    const exchange = async (sent: Buffer) => {
      const socket = await client.upgrade(session.id, 8000);
      return (await buffer(socket.end(sent))).equals(sent.subarray(-1_500_000));
    };
    expect(await Promise.all([exchange(large), exchange(Buffer.from("small"))])).toEqual([true, true]);
    await run("kill $(</tmp/server)");
  });

  test("a stdio MCP server keeps its state between calls, and starts anew after it has died", async () => {
    await run(tool("tool_search", { query: "count" }));
    const calls = ["count", "count", "die", "count", "die"].map((name) => tool(`mcp__it__${name}`, {}));
    const died = expect.stringContaining("exited with code 3");
    expect(mcpResultsOf(await session.turn(orders(...calls)))).toEqual(["1", "2", died, "1", died]);
  });

  test("it pauses once nothing runs, and its clock is right afterwards", async () => {
    await paused();
    await setTimeout(1500);
    const before = Date.now();
    const [now] = await run("echo $EPOCHREALTIME");
    const slackMs = 700;
    expect(Number(now) * 1000).toBeGreaterThan(before - slackMs);
    expect(Number(now) * 1000).toBeLessThan(Date.now() + slackMs);
  });

  test("a command outlives a killed server, and runs once", async () => {
    const command = "echo x >>once; until [ -e /mnt/session/outputs/go ]; do sleep 0.1; done; cat once";
    await session.send(userMessage(orders(command)));
    await appears("once");
    await rig.server.restart("SIGKILL");
    writeFileSync(join(session.workspace, "../mnt/session/outputs/go"), "");
    expect(resultsOf(await session.settled()).at(-1)).toBe("x\n");
  });

  test("no process outlives its hand, and a lost sandbox and a fork are both rebuilt from checkpoints", async () => {
    const make = "mkdir -p d/empty; echo early >d/f; chmod 640 d/f; ln -s f d/l; export V=early; sleep 303 &";
    const point = (await session.turn(orders(make))).at(-1);
    await run("echo late >>d/f; export V=late");
    const { id: lastCall } = (await session.history()).findLast(({ type }) => type === "agent.tool_use");
    await until(async () => JSON.stringify(await session.facts("sandbox.checkpointed")).includes(lastCall));

    const processes = handsProcesses();
    expect(processes.length).toBeGreaterThan(1);
    await rig.server.killHand();
    await until(() => !processes.some(isAlive));
    await removeTree(session.folder);

    const fork = await session.fork(point.id);
    const look = "echo $V; cat d/l; stat -c %a d/f; ls d";
    const [[rebuilt], [forked]] = await Promise.all([run(look), perform(fork, look)]);
    expect(rebuilt).toMatch(/^late\nearly\nlate\n640\nempty\nf\nl\n.*rebuilt from its last checkpoint/s);
    expect(forked).toMatch(/^early\nearly\n640\nempty\nf\nl\n/);

    const running = handsProcesses();
    for (const { id } of [session, fork]) await rig.client.beta.sessions.delete(id);
    await until(() => !running.some(isAlive) && !existsSync(session.folder) && !existsSync(fork.folder));
    expect(Object.keys(await volumes.own.stored())).toHaveLength(3);
  });
}

describe("for an ordinary user", { timeout: 480_000 }, () => {
  const ordinary = new Rig();
  beforeAll(async () => {
    for (const driver of isolations) await provideDriver(driver, ordinary.server.home);
    dropRoot(ordinary.server);
    await importRootfs(await ordinary.start(setup));
  }, installMs);
  afterAll(() => ordinary[Symbol.asyncDispose]());

  async function expectImageAndQuotas(driver) {
    const quotas = { processes: 24, memory_mb: 64 };
    const small = await orderedSession(
      ordinary,
      { driver, image: "small", setup_script: "echo built >/etc/built", quotas },
      await networked(ordinary),
    );
    const [system, proxied] = await perform(
      small,
      ". /etc/os-release; echo $ID $UID; echo own >/usr/bin/own; chown 5:5 /usr/bin/own; ln /usr/bin/gzip /old; rm /old /usr/bin/gzip; cat /etc/built /usr/bin/own; hash gzip curl 2>&1 | wc -l; chroot / true 2>/dev/null || echo confined",
      String.raw`exec 3<>/dev/tcp/127.0.0.1/${proxyPort}; printf 'GET ${siteUrl}/image HTTP/1.0\r\n\r\n' >&3; tail -n 1 <&3`,
      `/usr/lib/apt/apt-helper download-file ${api.https.replace("//", "//me:$KEY@")}/image/${driver} /tmp/got`,
    );
    expect(api.at(`/image/${driver}`)).toMatchObject([{ headers: { authorization: basic } }]);
    expect([system, proxied]).toEqual(["drover-test 0\nbuilt\nown\n2\nconfined\n", "/image false\n"]);
    expect([small.file("../usr/bin/own"), existsSync("/usr/bin/own")]).toEqual(["own\n", false]);

    // Each offender is bounded, and says so if it gets to its end. dash gives up at the first fork that fails.
    const results = await perform(
      small,
      'sh -c \'trap "kill \\$all" EXIT; for n in $(seq 60); do sleep 100 & all="$all $!"; done; echo unlimited\'',
      "printf -v piece %4000000s; for n in {1..100}; do hoard[n]=$piece; done; sleep 30; echo unlimited",
      "cat /usr/bin/own",
    );
    expect(results.join()).not.toContain("unlimited");
    expect(results[0]).toMatch(/Cannot fork|limit of 24 processes/);
    expect(results[1]).toContain("memory limit of 64 MB");
    expect(results[2]).toMatch(/^own\n/);
    // Bash keeps trying, so this one stays at the limit until it is ended.
    const [persistent] = await perform(small, "for n in {1..60}; do sleep 100 & done; wait; echo unlimited");
    expect(persistent).toMatch(/limit of 24 processes.*All of its processes were ended/s);
    await small.expectUsable();
    await ordinary.client.beta.sessions.delete(small.id);
  }

  // Side by side, as each waits a quarter of a minute for bash to give up forking.
  for (const driver of isolations) {
    const options = { concurrent: true, tags: driver === "bubblewrap" ? [] : ["slow"] };
    test(`${driver} runs on an image and a built layer, and holds its quotas`, options, () =>
      expectImageAndQuotas(driver),
    );
  }
});

/** @module-tag slow */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { installProgram } from "../../src/host/install.ts";
import { file, ociLayout, tarOf } from "../support/archives.ts";
import { PackageServer, packageHost } from "../support/packages.ts";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig, textOf, userMessage } from "../support/rig.ts";
import { importRootfs, rootfsArchive } from "../support/rootfs.ts";
import { bash, steps } from "../support/scripted/server.ts";

const published = await new PackageServer().start();
afterAll(() => published[Symbol.dispose]());
beforeAll(async () => {
  // Sandboxes see only the system's own programs.
  const env = { ...process.env, PATH: "/usr/bin:/bin:/usr/sbin:/sbin" };
  for (const [program, apt] of Object.entries({ npm: "npm", pip3: "python3-pip" }))
    await installProgram({ program, apt }, env, console.log);
}, 600_000);

const rig = sharedRig({
  config: {
    packages: { npm: `${published.url}/npm/`, pip: `${published.url}/pip/simple/` },
    egress: { allow_private: [packageHost] },
  },
});

const managersOnly = { type: "limited", allow_package_managers: true };

async function environment({ packages = {}, networking = managersOnly, ...drover }) {
  const { id } = await rig.client.beta.environments.create({
    name: "test",
    config: { type: "cloud", packages, networking },
    drover,
  });
  const path = `/drover/v1/environments/${id}/builds`;
  const builds = async () => (await rig.http("GET", path)).body.data;
  return {
    id,
    builds,
    session: (...script) => rig.session(steps(...script), { session: { environment_id: id } }),
    /** What a new session gets from one command. */
    async run(command) {
      return resultsOf(await (await this.session(bash(command))).turn())[0];
    },
    async rebuild() {
      const { body } = await rig.http("POST", path);
      return until(async () => (await builds()).find((build) => build.id === body.id && build.status !== "building"));
    },
  };
}

/** Loses every sandbox, and the hand's copies of their layers. */
async function loseTheHand() {
  await rig.server.stop();
  await rig.server.killHand();
  await removeTree(join(rig.server.data, "hand"));
  await rig.server.start();
}

const sandboxFolders = () => {
  const folder = join(rig.server.data, "hand", "sandboxes", "default");
  return existsSync(folder) ? readdirSync(folder) : [];
};
const ok = { text: "ok" };

test("npm and pip packages are built once and shared, and a rebuild patches only new sessions", async () => {
  published.npm("hay", "1.0.0");
  published.npm("cow", "1.0.0", { dependencies: { hay: "^1" } });
  published.pip("calf", "1.0");
  const herd = await environment({ packages: { npm: ["cow"], pip: ["calf>=1"] } });
  const versions = bash(`cow; calf; node -p 'require("cow")'; python3 -c 'import calf; calf.main()'`);
  const before = "cow 1.0.0\ncalf 1.0\n".repeat(2);
  const keeper = await herd.session(versions, ok, versions);
  const vandal = await herd.session(versions, bash("rm -r ~/.local/bin; ls ~/.local"));
  expect((await Promise.all([keeper.turn(), vandal.turn()])).map(resultsOf)).toEqual([[before], [before, "lib\n"]]);
  expect(["cow", "hay", "calf"].map((name) => published.downloads(name).length)).toEqual([1, 1, 1]);
  const [first] = await herd.builds();
  expect(first).toMatchObject({ version: 1, status: "succeeded", log: expect.stringMatching(/^# npm\n.*# pip\n/s) });
  expect(new Set(first.egress.map(({ host }) => host))).toEqual(new Set([packageHost]));

  published.npm("cow", "1.0.1");
  published.pip("calf", "1.1");
  expect(await herd.run("cow")).toBe("cow 1.0.0\n");
  expect(await herd.rebuild()).toMatchObject({ version: 2, status: "succeeded" });
  await loseTheHand();
  expect(await herd.run("cow; calf")).toBe("cow 1.0.1\ncalf 1.1\n");
  expect(resultsOf(await keeper.turn())[0]).toContain(before);
  expect((await herd.builds()).map(({ version }) => version)).toEqual([2, 1]);
});

test("a changed environment gets a new build, and a failed rebuild leaves the last good one in use", async () => {
  const fragile = `! curl -fso /dev/null ${published.url}/npm/broken`;
  const farm = await environment({ setup_script: "\ufeffecho one > made\r\nexport GONE=1\r\nsleep 600 &\r\n" });
  expect(await farm.run('cat made; echo "[$GONE]"; grep -ls "^sleep" /proc/*/cmdline | wc -l')).toBe("one\n[]\n0\n");
  await rig.client.beta.environments.update(farm.id, { drover: { setup_script: `echo two > made; ${fragile}` } });
  expect(await farm.run("cat made")).toBe("two\n");
  published.npm("broken", "1.0.0");
  expect(await farm.rebuild()).toMatchObject({ version: 3, status: "failed", error: "setup_script failed" });
  expect(await farm.run("cat made")).toBe("two\n");
});

test.each([
  [{ packages: { npm: ["absent"] } }, /npm failed.*404/s],
  [{ packages: { pip: ["absent"] } }, /pip failed.*No matching distribution found for absent/s],
  [
    { setup_script: "echo half > made\nno-such-program\necho unreached" },
    /setup_script failed.*line 2: no-such-program/s,
  ],
  [{ setup_script: "curl -fsS http://127.0.0.3:9/" }, /127.0.0.3 is not among this environment's allowed hosts/],
])("failed build %# is explained to the model, and leaves no sandbox", async (settings, explanation) => {
  const broken = await environment(settings);
  const before = sandboxFolders();
  const session = await broken.session(bash("echo ran"));
  const [result] = ofType(await session.turn(), "agent.tool_result");
  expect([result.is_error, textOf(result)]).toEqual([true, expect.stringMatching(explanation)]);
  expect(session.requests.at(-1).text).toContain("could not be built");
  expect([await broken.builds(), sandboxFolders()]).toMatchObject([[{ status: "failed" }], before]);
  await session.expectUsable();
});

test("an interrupt does not wait for a build, and a build that the server left is made again", async () => {
  const gate = `${published.url}/npm/gate`;
  const slow = await environment({
    setup_script: `until curl -fso /dev/null ${gate}; do sleep 0.1; done; echo built > made`,
  });
  const session = await slow.session(bash("touch early"), bash("ls"));
  await session.send(userMessage("go"));
  await until(() => published.requests.includes("/npm/gate"));
  await session.exchange([{ type: "user.interrupt" }]);

  expect(await rig.server.stop()).toBe(0);
  await rig.server.start();
  const [abandoned] = await slow.builds();
  expect(abandoned).toMatchObject({ status: "failed", error: "the server stopped during the build" });
  await until(() => !sandboxFolders().includes(abandoned.id));
  published.npm("gate", "1.0.0");
  expect(resultsOf(await session.turn())).toEqual(["made\n"]);
});

test("under limited networking the agent reaches package servers only if the environment says so", async () => {
  published.pip("yak", "2.0");
  const closed = { type: "limited", allowed_hosts: ["allowed.invalid"] };
  const install = "pip3 install -q --retries 0 --disable-pip-version-check yak && yak";
  expect(await (await environment({})).run(install)).toBe("yak 2.0\n");
  expect(await (await environment({ networking: closed })).run(install)).toMatch(/127.0.0.2 is not among/);
  expect(published.downloads("yak")).toHaveLength(1);
  await expect(environment({ networking: closed, packages: { pip: ["yak"] } })).rejects.toThrow(
    /allow_package_managers/,
  );
  await expect(environment({ packages: { apt: ["yak"] } })).rejects.toThrow(/needs drover.image/);
  await expect(environment({ packages: { npm: ["--registry=x"] } })).rejects.toThrow(/be no option/);
});

describe("on an image", { timeout: 180_000 }, () => {
  beforeAll(async () => {
    const sources = tarOf(
      file("etc/apt/sources.list", `${published.aptSource}\n`),
      file("opt/bin/own", "#!/bin/sh\necho own", 0o755),
    );
    const config = { config: { Env: ["PATH=/opt/bin:/usr/bin", "BREED=it's Angus"] } };
    const layout = ociLayout([readFileSync(rootfsArchive()), sources], { config });
    expect((await rig.http("POST", "/drover/v1/images?name=apt", tarOf(...layout))).status).toBe(200);
    published.apt("grass", "1.0");
    published.apt("ox", "1.0", { depends: "grass" });
    published.apt("goat", "1.0");
  });

  test("apt builds the packages, and the session's own changes survive a rebuild and a fork", async () => {
    const ranch = await environment({
      image: "apt",
      packages: { apt: ["ox"] },
      setup_script: 'ox > /etc/seen; echo "$BREED" >> /etc/seen',
    });
    const change = bash(`{ apt-get install -y goat && apt-get remove -y ox; } >/tmp/log 2>&1 || cat /tmp/log
      rm /etc/os-release; rm -r /opt; mkdir /opt; echo new > /opt/new; echo more >> /etc/seen`);
    const look = bash(
      "dpkg --get-selections | tr -s '\\t' ' '; goat; grass; cat /var/lib/goat /etc/seen; ls /opt; ls /etc/os-release /usr/bin/ox 2>&1 | grep -c 'No such'",
    );
    const changed = "goat install\ngrass install\ngoat 1.0\ngrass 1.0\nconfigured\nox 1.0\nit's Angus\nmore\nnew\n2\n";
    const session = await ranch.session(bash('own; ox; echo "$BREED"; id -un'), change, look, ok, look);
    const events = await session.turn();
    expect(resultsOf(events)).toEqual(["own\nox 1.0\nit's Angus\nroot\n", "(no output)", changed]);

    published.apt("ox", "1.1", { depends: "grass" });
    expect(await ranch.rebuild()).toMatchObject({ status: "succeeded" });
    expect(await ranch.run("ox; own; ls /etc/os-release; type -t goat || :")).toBe("ox 1.1\nown\n/etc/os-release\n");

    const fork = await session.fork(events.at(-1).id);
    await loseTheHand();
    for (const each of [session, fork]) expect(resultsOf(await each.turn())[0]).toContain(changed);
  });

  test("a session keeps an image that is deleted, and the image's blobs go with its last user", async () => {
    const segments = () => readdirSync(join(rig.server.data, "blobs", "default", "trees"));
    const before = segments();
    const { id } = await importRootfs(rig, "brief");
    const own = segments().filter((digest) => !before.includes(digest));
    const brief = await environment({ image: "brief", networking: { type: "limited" } });
    const session = await brief.session({ name: "read", input: { file_path: "/etc/os-release" } });
    await rig.http("DELETE", `/drover/v1/images/${id}`);
    await expect(brief.session()).rejects.toThrow(/there is no image/);
    expect(resultsOf(await session.turn())[0]).toContain("drover-test");
    expect(segments()).toEqual(expect.arrayContaining(own));
    await rig.client.beta.sessions.delete(session.id);
    await until(() => !segments().some((digest) => own.includes(digest)));
  });

  test("sessions that start together have their image sent to the hand once", async () => {
    const { size_bytes } = await importRootfs(rig, "popular");
    const popular = await environment({ image: "popular" });
    const written = () =>
      Number(/^wchar: (\d+)/m.exec(readFileSync(`/proc/${rig.server.running.child.pid}/io`, "utf8"))[1]);
    const before = written();
    expect(await Promise.all([1, 2, 3].map((n) => popular.run(`echo ${n}`)))).toEqual(["1\n", "2\n", "3\n"]);
    // Base64 adds a third.
    expect(Math.floor((written() - before) / size_bytes)).toBe(1);
  });

  test("a manager that the image lacks is named", async () => {
    expect(await (await environment({ image: "apt", packages: { npm: ["cow"] } })).run("true")).toMatch(
      /npm: command not found/,
    );
  });
});

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();

function run(script, args = [], env = {}) {
  const home = scratchFolder();
  const model = `anthropic/${rig.model.add(script).id}`;
  return launch(process.execPath, [droverBin, "run", "do it", "--model", model, ...args], {
    cwd: home,
    env: cleanEnv(home, env),
  });
}
const onServer = (script) => run(script, ["--data", rig.server.data]);
const resultsIn = (output) => /The resulting files are in (.+)/.exec(output)[1];

test("starts a server for the run, works on a copy of the folder, and says where the files are", async () => {
  const [folder, data] = [scratchFolder(), scratchFolder()];
  const large = randomBytes(9 * 2 ** 20);
  mkdirSync(join(folder, "a b"));
  writeFileSync(join(folder, "a b", "notes.txt"), "old\n");
  writeFileSync(join(folder, "large"), large);
  writeFileSync(join(folder, "tool"), "#!/bin/sh\necho ran", { mode: 0o755 });
  const script = steps(
    { text: "Working.", calls: [bash("./tool; echo new >> 'a b/notes.txt'; ln -s /etc out")] },
    { text: ["All ", "done."] },
  );
  const { code, stdout, stderr } = await run(script, ["--dir", folder, "--data", data], {
    ANTHROPIC_BASE_URL: rig.model.url,
  }).ended;

  expect([code, stdout], stderr).toEqual([0, "Working.\nAll done.\n"]);
  expect(stderr).toMatch(/bash: \.\/tool.*\n {2}ran\n/);
  const results = resultsIn(stderr);
  expect(readFileSync(join(results, "a b", "notes.txt"), "utf8")).toBe("old\nnew\n");
  expect([readFileSync(join(results, "large")).equals(large), statSync(join(results, "tool")).mode & 0o100]).toEqual([
    true,
    0o100,
  ]);
  expect(existsSync(join(results, "out", "passwd")), "a link that leads out").toBe(false);
  expect(readFileSync(join(folder, "a b", "notes.txt"), "utf8")).toBe("old\n");
  await until(() => !existsSync(join(data, "drover.pid")) && !existsSync(join(data, "hand", "hand.pid")));
});

test("uses the server that holds the data folder, and follows it through a kill", async () => {
  const cli = onServer(steps(bash("sleep 2; echo once >> n")));
  await cli.printed(/bash: sleep/);
  await rig.server.restart();
  const { code, stdout, stderr } = await cli.ended;
  expect([code, stdout], stderr).toEqual([0, "done\n"]);
  expect(readFileSync(join(resultsIn(stderr), "n"), "utf8")).toBe("once\n");
});

test("uses the server that DROVER_URL names, and lets no control sequence through", async () => {
  const script = steps(bash(String.raw`printf '\e]0;title\a\e[2Jplain\r'`), { text: ["\x1b", "[31mred"] });
  const { code, output } = await run(script, [], { DROVER_URL: rig.server.url, DROVER_API_KEY: apiKey }).ended;
  expect([code, readdirSync(resultsIn(output))]).toEqual([0, []]);
  expect(output).toContain("plain");
  expect(output).not.toMatch(/[^\P{Cc}\n]/u);
});

test("leaves out the links that lead out of the folder, and says so", async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, "venv", "lib"), { recursive: true });
  for (const [name, target] of Object.entries({ python3: "/usr/bin/python3", python: "python3", lib64: "lib" }))
    symlinkSync(target, join(folder, "venv", name));
  const { code, stderr } = await run(steps(), ["--data", rig.server.data, "--dir", folder]).ended;
  expect([code, readdirSync(join(resultsIn(stderr), "venv"))], stderr).toEqual([0, ["lib", "lib64"]]);
  expect(stderr).toContain("Left out, as it leads out of the folder: ./venv/python -> python3\n");
});

test("interrupts the agent on Ctrl-C", async () => {
  const cli = onServer(steps(bash("sleep 600")));
  await cli.printed(/bash: sleep/);
  cli.child.kill("SIGINT");
  expect(await cli.ended).toMatchObject({ code: 130, stderr: expect.stringContaining("interrupted") });
});

test("fails with the cause", async () => {
  expect(await onServer(() => ({ error: { status: 401, message: "bad key" } })).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("bad key"),
  });
  expect(await run(steps(), ["--dir", "absent"]).ended).toMatchObject({
    code: 1,
    output: "--dir: absent is not a folder.\n",
  });
});

test("a broken archive is refused", async () => {
  const session = await rig.session(steps());
  const { status, body } = await rig.http(
    "PUT",
    `/drover/v1/sessions/${session.id}/workspace`,
    "not an archive".repeat(100),
  );
  expect([status, body.error.message]).toEqual([400, expect.stringContaining("does not look like a tar archive")]);
  await session.expectUsable();
});

test("two runs share a data folder, whichever ends first, and odd files stop neither", async () => {
  const [folder, data] = [scratchFolder(), scratchFolder()];
  execFileSync("mkfifo", [join(folder, "pipe")]);
  const start = (command) =>
    run(steps(bash(command)), ["--data", data, "--dir", folder], { ANTHROPIC_BASE_URL: rig.model.url });
  const first = start("sleep 3");
  await first.printed(/bash: sleep/);
  const second = await start("sleep 5; touch kept locked; chmod 0 locked").ended;
  expect([(await first.ended).code, second.code, second.stdout], second.stderr).toEqual([0, 0, "done\n"]);
  expect(readdirSync(resultsIn(second.stderr))).toEqual(["kept"]);
  await until(() => !existsSync(join(data, "hand", "hand.pid")));
});

import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { findProgram } from "../../src/host/programs.ts";
import { cleanEnv, isAlive, launch, root, scratchFolder, until } from "../support/processes.ts";
import { bash, ScriptedModel, steps } from "../support/scripted/server.ts";

/** These use the package registry, as a user's installation does. The old Node comes from there too. */
const model = new ScriptedModel();
const home = scratchFolder();
const repository = join(home, "repository");
const clone = join(home, "clone");
const project = scratchFolder();
let env;

const must = (program, args, cwd) => execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });

beforeAll(async () => {
  await model.start();
  // npm's own settings and certificates, and nothing else of ours.
  const forNpm = Object.entries(process.env).filter(([name]) =>
    /^(npm_config_(registry|cache|userconfig)|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|(https?|no)_proxy)$/i.test(name),
  );
  env = cleanEnv(home, { ...Object.fromEntries(forNpm), ANTHROPIC_BASE_URL: model.url, DROVER_API_KEY: "key" });

  const bin = join(home, "bin");
  mkdirSync(bin);
  symlinkSync(findProgram("npm", process.env), join(bin, "npm"));
  env.PATH = `${bin}:${env.PATH}`;
  must("npm", ["install", "--prefix", join(home, "old"), `node-linux-${process.arch}@20`]);
  symlinkSync(join(home, "old", "node_modules", `node-linux-${process.arch}`, "bin", "node"), join(bin, "node"));
  env.PATH = env.PATH.replace(`${dirname(process.execPath)}:`, "");

  const files = must(
    "git",
    ["-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
    root,
  ).split("\0");
  for (const file of files) if (file && existsSync(join(root, file))) cpSync(join(root, file), join(repository, file));
  const git = (...args) =>
    must("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], repository);
  git("init");
  git("add", ".");
  git("commit", "--message=test");
}, 300_000);
afterAll(async () => {
  model.stop();
  // These hold most of a run's files. Left for its end, they would be removed while nothing else goes on.
  for (const folder of [home, project]) await removeTree(folder);
}, 300_000);

describe("on Node 20", { tags: "slow", timeout: 300_000 }, () => {
  test("npm start sets up a fresh clone, and has nothing to do the next time", async () => {
    must("git", ["clone", repository, "clone"], home);
    // CI's own first step, and the git URL, install packages and build the console with the same scripts.
    for (const made of ["node_modules", "console/dist"])
      must("cp", ["-a", "--link", join(root, made), join(clone, made)]);
    const start = async () => {
      const npm = launch("npm", ["start", "--", "--port", "0", "--data", join(home, "data")], {
        cwd: clone,
        env,
      });
      const [, url] = await npm.printed(/listening on (\S+)/, 280_000);
      expect((await fetch(`${url}/healthz`)).status).toBe(200);
      npm.child.kill("SIGTERM");
      await until(() => !existsSync(join(home, "data", "drover.pid")));
      return (await npm.ended).output;
    };
    expect(await start()).toMatch(/Drover needs Node 24.*Fetching it once[\s\S]*Building dist/);
    expect(await start()).not.toMatch(/Fetching|Installing|Building/);
  });

  /** The second installation takes the place of the first, and finds the packages that Drover depends on in place. */
  async function expectToRunFrom(source: string) {
    for (const path of ["node_modules/drover", "node_modules/.bin/drover", "package-lock.json"])
      rmSync(join(project, path), { recursive: true, force: true });
    writeFileSync(join(project, "package.json"), JSON.stringify({ type: "module" }));
    must("npm", ["install", "--no-audit", "--prefer-offline", source], project);
    await removeTree(join(project, "data"));
    const drover = join(project, "node_modules", ".bin", "drover");
    const { id } = model.add(steps(bash("whoami"), (request) => ({ text: `I am ${request.messages.at(-1).text}` })));
    const ran = await launch(drover, ["run", "who?", "--model", `anthropic/${id}`, "--data", "data"], {
      cwd: project,
      env,
    }).ended;
    expect([ran.code, ran.stdout], ran.stderr).toEqual([0, "I am agent\n"]);

    for (const [signal, code] of [
      ["SIGINT", 0],
      ["SIGKILL", null],
    ]) {
      const launcher = launch(drover, ["serve", "--port", "0", "--data", "data"], { cwd: project, env });
      await launcher.printed(/listening on/);
      await until(() => existsSync(join(project, "data", "hand", "hand.pid")));
      const [server, hand] = ["drover.pid", "hand/hand.pid"].map((file) =>
        Number(readFileSync(join(project, "data", file), "utf8")),
      );
      expect(server).not.toBe(launcher.child.pid);
      launcher.child.kill(signal);
      expect((await launcher.ended).code).toBe(code);
      if (signal === "SIGKILL") process.kill(hand, "SIGKILL");
      await until(() => !isAlive(server) && !isAlive(hand));
    }
  }

  // The clone is built by now. Building from nothing is what the git URL does.
  test("drover run works when installed from an npm pack tarball", () =>
    expectToRunFrom(join(clone, must("npm", ["pack", "--silent"], clone).trim())));

  test("a strict TypeScript program compiles against the tarball, and runs on Node 24 with the console", async () => {
    const cwd = project;
    cpSync(join(import.meta.dirname, "consumer.ts"), join(cwd, "main.ts"));
    const compilerOptions = {
      strict: true,
      exactOptionalPropertyTypes: true,
      skipLibCheck: true,
      module: "nodenext",
      target: "es2024",
      lib: ["esnext"],
      types: ["node"],
      typeRoots: [join(root, "node_modules", "@types")],
    };
    writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["main.ts"] }));
    const run = (program, ...args) => launch(program, args, { cwd, env }).ended;

    const tsc = join(root, "node_modules", ".bin", "tsc");
    expect(await run(process.execPath, tsc)).toMatchObject({ code: 0, output: "" });
    expect(await run(process.execPath, "main.js")).toMatchObject({
      code: 0,
      output: expect.stringMatching(/^The sum is 3\.\n200 text\/javascript.*\n$/),
    });
    expect((await run("node", "main.js")).stderr).toMatch(/createDrover needs Node 24 or newer, and this is v20/);
  });

  test("drover run works when installed from a git URL", () => expectToRunFrom(`git+file://${repository}`));
});

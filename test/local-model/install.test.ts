import { existsSync } from "node:fs";
import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { installProgram } from "../../src/host/install.ts";
import { findProgram } from "../../src/host/programs.ts";
import { scratchFolder } from "./hub.ts";

const source = { program: "drover-tool", conda: "tools=*=cpu*" };

/** A machine whose micromamba puts the program in the prefix and then runs `ending`. */
async function setUp() {
  const home = await scratchFolder();
  const env = { HOME: home, PATH: `${home}/bin:/usr/bin:/bin` };
  await mkdir(join(home, "bin"));
  const script = `#!/bin/sh\necho "$*" >> ~/calls; mkdir "$4" "$4/bin" && cp /bin/true "$4/bin/drover-tool" && `;
  return {
    home,
    env,
    setEnding: (ending: string) => writeFile(join(home, "bin/micromamba"), script + ending, { mode: 0o755 }),
    install: (signal?: AbortSignal) => installProgram(source, env, () => {}, signal),
  };
}

test("installs that run at once share one, from conda-forge alone", async () => {
  const { home, env, setEnding, install } = await setUp();
  await setEnding("sleep 0.3");
  const path = join(home, ".cache/drover/conda/tools/bin/drover-tool");
  expect(await Promise.all([install(), install()])).toEqual([path, path]);
  expect(findProgram(source.program, env)).toBe(path);
  expect(await readFile(join(home, "calls"), "utf8")).toMatch(
    /^create .* --override-channels -c conda-forge tools=\*=cpu\*\n$/,
  );
});

test("a failed install gives the reason and the command, and leaves no program in view", async () => {
  const { env, setEnding, install } = await setUp();
  await setEnding("echo No space left on device >&2; exit 1");
  await expect(install()).rejects.toThrow(/\(No space left on device\).* run: micromamba create .*'tools=\*=cpu\*'$/);
  expect(findProgram(source.program, env)).toBeUndefined();
});

test("an interrupted install frees its lock, and the next starts afresh", async () => {
  const { home, env, setEnding, install } = await setUp();
  await setEnding("touch ~/halfway; sleep 30");
  const interrupt = new AbortController();
  const first = install(interrupt.signal);
  await vi.waitUntil(() => existsSync(join(home, "halfway")), { timeout: 10_000 });
  interrupt.abort(new Error("interrupted"));
  await expect(first).rejects.toThrow("interrupted");
  expect(findProgram(source.program, env)).toBeUndefined();

  await setEnding("true");
  expect(await install()).toBe(findProgram(source.program, env));
}, 20_000);

test("a program on PATH is used as it is", async () => {
  const { home, install } = await setUp();
  await symlink("/bin/true", join(home, "bin/drover-tool"));
  expect(await install()).toBe(join(home, "bin/drover-tool"));
});

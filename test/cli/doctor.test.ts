import { expect, test } from "vitest";
import { diagnoseDrivers, diagnoseSandbox } from "../../src/cli/diagnose.ts";
import { cleanEnv, droverBin, launch, scratchFolder } from "../support/processes.ts";

const doctor = (env) =>
  launch(process.execPath, [droverBin, "doctor"], { cwd: scratchFolder(), env: cleanEnv(scratchFolder(), env) }).ended;

test("doctor tries a real sandbox, and fails only if something does", async () => {
  expect(await doctor({ ANTHROPIC_API_KEY: "k" })).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(
      /ok +Sandbox: bubblewrap [\d.]+ ran.*ok +Driver bubblewrap: .*ok +Quotas: the kernel enforces/s,
    ),
  });
  const { code, stdout } = await doctor({ PATH: "/nowhere" });
  expect(code).toBe(1);
  expect(stdout).toMatch(/FAIL +Sandbox: bubblewrap is not installed\n +To mend it: drover setup/);
  expect(stdout).toMatch(/FAIL +Default model: .*\n +To mend it: set ANTHROPIC_API_KEY/);
});

const failing = {
  platform: "linux",
  bubblewrap: { path: "/usr/bin/bwrap", version: "0.10.0" },
  failure: "denied",
  sysctl: () => undefined,
};
const having = (name, value) => (asked) => (asked === name ? value : undefined);
const appArmor = having("kernel.apparmor_restrict_unprivileged_userns", "1");

test.each([
  ["an old bubblewrap", { bubblewrap: { path: "/usr/bin/bwrap", version: "0.6.1" } }, /conda-forge bubblewrap/],
  [
    "Ubuntu's AppArmor rule",
    { sysctl: appArmor },
    /\/usr\/bin\/bwrap flags=\(unconfined\) \{ userns, \}.*apparmor_parser/,
  ],
  [
    "user namespaces that are off",
    { sysctl: having("user.max_user_namespaces", "0") },
    /sysctl -w user.max_user_namespaces=/,
  ],
  ["macOS", { platform: "darwin" }, /untested.*limactl/],
  ["Windows", { platform: "win32" }, /untested.*wsl --install/],
])("doctor knows %s", (_, facts, remedy) => {
  expect(diagnoseSandbox({ ...failing, ...facts })).toMatchObject({
    works: false,
    remedy: expect.stringMatching(remedy),
  });
});

test("doctor believes the probe, not the host's settings", () => {
  expect(diagnoseSandbox({ ...failing, failure: undefined, sysctl: appArmor }).works).toBe(true);
});

const watched = {
  memory_mb: "watched",
  cpus: "watched",
  cpu_seconds: "watched",
  processes: "kernel",
  disk_mb: "watched",
};
const enforced = { ...watched, memory_mb: "kernel", cpus: "kernel", disk_mb: "kernel" };
const diagnosed = (quotas, config = {}) =>
  diagnoseDrivers(
    [
      { name: "bubblewrap", isolation: "bubblewrap", unavailable: null, quotas },
      { name: "gvisor", isolation: "gvisor", unavailable: "runsc is missing", quotas },
    ],
    { weakest_driver: "bubblewrap", require_quotas: false, ...config },
  );

test("a driver that is not set up fails only if the configuration needs it", () => {
  expect(diagnosed(enforced)[1]).toMatchObject({ works: true, detail: expect.stringContaining("runsc is missing") });
  expect(diagnosed(enforced, { weakest_driver: "gvisor" })[1]).toMatchObject({
    works: false,
    remedy: "drover setup --sandbox gvisor",
  });
});

test("a watched quota gets a remedy, and fails only if the kernel's is demanded", () => {
  expect(diagnosed(watched).at(-1)).toMatchObject({
    works: true,
    detail: expect.stringContaining(
      "the kernel enforces processes; the hand watches memory_mb, cpus, cpu_seconds, disk_mb",
    ),
    remedy: expect.stringMatching(/Delegate=yes.*e2fsprogs/),
  });
  expect([watched, enforced].map((quotas) => diagnosed(quotas, { require_quotas: true }).at(-1).works)).toEqual([
    false,
    true,
  ]);
});

import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { findProgram } from "../../src/host/programs.ts";

export { launch, until } from "../../scripts/cluster/launch.ts";

export const root = join(import.meta.dirname, "..", "..");
export const droverBin = join(root, "bin", "drover.js");

export function scratchFolder(): string {
  return mkdtempSync(join(process.env.DROVER_TEST_TMP ?? tmpdir(), "drover-"));
}

/** Shared by all that a run starts, which spares each a tenth of its start. */
const { NODE_COMPILE_CACHE } = process.env;

/** None of this process's variables, so no real provider is within reach. The model hub's address leads nowhere. */
export function cleanEnv(
  home: string,
  more: Record<string, string | undefined> = {},
): Record<string, string | undefined> {
  const installed = ["bwrap", "llama-server"].flatMap((name) => findProgram(name, process.env) ?? []).map(dirname);
  const PATH = [dirname(process.execPath), "/usr/bin", "/bin", ...installed].join(":");
  return { PATH, HOME: home, HF_ENDPOINT: "file:///no-hub", NODE_COMPILE_CACHE, ...more };
}

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** A zombie has no command line. */
export const isAlive = (pid: number) => readProc(pid, "cmdline") !== "";

export function descendantsOf(pid: number): { pid: number; command: string }[] {
  const parents = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((name) => [Number(name), Number(readProc(name, "stat").split(") ").at(-1)?.split(" ")[1])] as const);
  const below = (parent: number): number[] =>
    parents.filter(([, of]) => of === parent).flatMap(([child]) => [child, ...below(child)]);
  return below(pid)
    .filter(isAlive)
    .map((child) => ({ pid: child, command: readProc(child, "cmdline").replaceAll("\0", " ").trim() }));
}

export function statusField(pid: number, field: string): number {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readProc(pid, "status"))?.[1]);
}

import { execFileSync } from "node:child_process";
import { globSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../src/protocol/limits.ts";
import { root, scratchFolder } from "./processes.ts";

/** For a limit that a test cannot reach at its real value, such as an hour's wait or 32 GiB of files. */
export type Lowered = Partial<Record<keyof typeof limits, number>>;

/** A command that runs a copy of the built `drover` with these values. The hand that it starts has them too. */
export function droverWith(values: Lowered): [string, string] {
  const copy = scratchFolder();
  execFileSync("cp", ["-r", ...["bin", "dist", "package.json"].map((name) => join(root, name)), copy]);
  for (const name of ["node_modules", "console"]) symlinkSync(join(root, name), join(copy, name));

  const names = Object.keys(limits);
  const table = new RegExp(String.raw`\b${names[0]}: .*?\b${names.at(-1)}: [^,}]+`, "s");
  const files = globSync(join(copy, "dist/{chunks/*,protocol/limits}.js"));
  for (const file of files)
    writeFileSync(file, readFileSync(file, "utf8").replace(table, `$&, ...${JSON.stringify(values)}`));
  return [process.execPath, join(copy, "bin/drover.js")];
}

/** The same for modules in this process, until it is disposed of. Not for concurrent tests. */
export function lowering(values: Lowered): Disposable {
  const real = { ...limits };
  Object.assign(limits, values);
  return { [Symbol.dispose]: () => void Object.assign(limits, real) };
}

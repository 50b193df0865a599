import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { cacheDir } from "../../src/host/programs.ts";

/** Installs a version of an official Python SDK, once. Returns the interpreter and the folder to import from. */
export function pythonSdk(version: string, name = "anthropic") {
  const python = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
  const folder = join(cacheDir(process.env), "test", `${name}-${version}`);
  if (!existsSync(folder)) {
    mkdirSync(join(folder, ".."), { recursive: true });
    const draft = mkdtempSync(`${folder}.`);
    execFileSync(python, ["-m", "pip", "install", "--quiet", "--target", draft, `${name}==${version}`], {
      stdio: "pipe",
    });
    // Another test file may have installed it meanwhile.
    if (existsSync(folder)) rmSync(draft, { recursive: true });
    else renameSync(draft, folder);
  }
  return { python, folder };
}

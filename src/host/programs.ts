import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";
import { pathsIn } from "../blobs/names.ts";

/** Holds what Drover fetched and could fetch again: programs and models. */
export function cacheDir(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "drover");
}

/** Holds an entry for each conda-forge package, from the moment that it is completely installed. */
export function condaDir(env: NodeJS.ProcessEnv): string {
  return join(cacheDir(env), "conda");
}

/** The absolute path of a program on `PATH`, or else among those that Drover installed. `name` may be that path. */
export function findProgram(name: string, env: NodeJS.ProcessEnv): string | undefined {
  // A relative entry would let the working directory, which may hold an agent's files, supply the program.
  const onPath = (env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const installed = pathsIn(condaDir(env)).map((entry) => join(entry, "bin"));
  return [...onPath, ...installed.sort()].map((folder) => resolve(folder, name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

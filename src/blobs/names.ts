import { readdirSync } from "node:fs";
import { join } from "node:path";

/** What `*` matches in a folder, which is nothing if it cannot be read. `globSync` would load a whole library for this. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).filter((name) => !name.startsWith("."));
  } catch {
    return [];
  }
}

/** The same, as paths. */
export const pathsIn = (folder: string): string[] => namesIn(folder).map((name) => join(folder, name));

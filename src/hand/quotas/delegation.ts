import { statSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { getAttributeSync } from "@napi-rs/xattr";
import { type Controller, controllers } from "./hierarchies.ts";
import { peek, poke, succeeds, wordsOf } from "./kernel-files.ts";

/** Version 2 lets a cgroup hold processes or give controllers to its children, but not both. So its processes go here. */
const leaf = "drover.main";
// Each pass moves those that were forked during the last.
const passesMax = 8;

/** A server that an earlier hand has moved starts the next hand in the leaf. */
export const homeOf = (own: string) => (basename(own) === leaf ? dirname(own) : own);

/** Gives the children of a cgroup every controller that it can, and returns those that they have. */
export function enableControllers(folder: string): Controller[] {
  const file = join(folder, "cgroup.subtree_control");
  const wanted = listedIn(join(folder, "cgroup.controllers"));
  // All at once: with processes present the kernel would take `cpu` or `pids` alone, and make the subtree threaded.
  if (wanted.some((name) => !listedIn(file).includes(name)))
    succeeds(() => poke(file, wanted.map((name) => `+${name}`).join(" ")));
  return listedIn(file);
}

/** As `enableControllers`, for a cgroup that has processes. They are moved only if the cgroup is ours to arrange. */
export async function claimControllers(home: string): Promise<Controller[]> {
  if (listedIn(join(home, "cgroup.controllers")).length === 0) return [];
  // Only the machine's root cgroup has no type, and the rule does not bind it.
  if (!peek(join(home, "cgroup.type"))) return enableControllers(home);
  if (!isDelegated(home)) return [];
  await mkdir(join(home, leaf)).catch(() => {});
  for (let pass = 0; pass < passesMax; pass++) {
    const pids = wordsOf(peek(join(home, "cgroup.procs")));
    if (pids.length === 0) return enableControllers(home);
    for (const pid of pids) await writeFile(join(home, leaf, "cgroup.procs"), pid).catch(() => {});
  }
  return [];
}

/** Being able to write is not enough: root can anywhere, and a desktop's user can in the cgroup of their terminal. */
function isDelegated(home: string): boolean {
  const above = dirname(home);
  const topOfContainer = !peek(join(above, "cgroup.controllers"));
  const givenToUser = statSync(home).uid === process.getuid?.() && statSync(above).uid !== process.getuid?.();
  const markedBySystemd = ["trusted.delegate", "user.delegate"].some((name) => attributeOf(home, name) === "1");
  return topOfContainer || givenToUser || markedBySystemd;
}

function attributeOf(path: string, name: string): string | undefined {
  try {
    return getAttributeSync(path, name)?.toString();
  } catch {
    return undefined;
  }
}

function listedIn(file: string): Controller[] {
  const words = wordsOf(peek(file));
  return controllers.filter((name) => words.includes(name));
}

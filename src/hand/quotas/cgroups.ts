import { mkdirSync, rmdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { claimControllers, enableControllers, homeOf } from "./delegation.ts";
import { Group, removeGroup } from "./group.ts";
import { type Controller, controllers, ownPlaces, type Place } from "./hierarchies.ts";
import { foldersIn, peek, poke, succeeds } from "./kernel-files.ts";
import { isRunning } from "./process-tree.ts";

/** A hand's own cgroups: one in each hierarchy that it may write to, which may be none. */
export class Cgroups {
  readonly #places: readonly Place[];
  #made = 0;

  private constructor(places: readonly Place[]) {
    this.#places = places;
  }

  static async open(name: string, own = ownPlaces(peek("/proc/self/mountinfo"), peek("/proc/self/cgroup"))) {
    const places: Place[] = [];
    const take = async (place: Place) => {
      const home = place.version === 2 ? homeOf(place.folder) : place.folder;
      await sweep(home, name);
      // The process id lets any later hand tell whether this one lives.
      const folder = join(home, `drover-${name}-${process.pid}`);
      if (!succeeds(() => mkdirSync(folder, { recursive: true }))) return;
      const present = place.version === 2 ? await settleIn(folder) : place.controllers;
      if (present) places.push({ ...place, folder, controllers: present });
      else succeeds(() => rmdirSync(folder));
    };
    for (const place of own) if (place.version === 2) await take(place);
    // Version 2 counts CPU time in any cgroup.
    const wanted: readonly string[] = places.length > 0 ? controllers : [...controllers, "cpuacct"];
    for (const place of own) if (place.controllers.some((one) => wanted.includes(one))) await take(place);
    return new Cgroups(places);
  }

  has(controller: Controller): boolean {
    return this.#places.some((place) => place.controllers.includes(controller));
  }

  makeGroup(): Group {
    const name = `${++this.#made}`;
    return new Group(this.#places.map((place) => ({ ...place, folder: join(place.folder, name) })));
  }

  async close(): Promise<void> {
    for (const { folder, controllers: present } of this.#places) {
      for (const child of foldersIn(folder)) await removeGroup(join(folder, child));
      if (present.length === 0) succeeds(() => poke(join(dirname(folder), "cgroup.procs"), process.pid));
      succeeds(() => rmdirSync(folder));
    }
  }
}

/**
 * Returns the controllers that guests will have in version 2, or nothing if they cannot be put there. With no controllers
 * it still freezes and counts. The guests' groups are then threaded, which needs the hand in their parent.
 */
async function settleIn(folder: string): Promise<Controller[] | undefined> {
  // The freezer came with Linux 5.2.
  if (!peek(join(folder, "cgroup.freeze"))) return undefined;
  const enabled = (await claimControllers(dirname(folder))).length > 0 ? enableControllers(folder) : [];
  if (enabled.length > 0) return enabled;
  return writeFile(join(folder, "cgroup.procs"), `${process.pid}`).then(
    () => [],
    () => undefined,
  );
}

/** Removes what dead hands have left. Processes are ended only if they were guests of this same data folder. */
async function sweep(home: string, name: string): Promise<void> {
  for (const entry of foldersIn(home)) {
    const [, owner, pid] = /^drover-(.+)-(\d+)$/.exec(entry) ?? [];
    if (!pid || isRunning(Number(pid))) continue;
    for (const child of foldersIn(join(home, entry))) {
      if (owner === name) await removeGroup(join(home, entry, child));
      else succeeds(() => rmdirSync(join(home, entry, child)));
    }
    succeeds(() => rmdirSync(join(home, entry)));
  }
}

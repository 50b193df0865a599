import { existsSync, mkdirSync, rmdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { limits } from "../../protocol/limits.ts";
import { type Bounds, type Place, settingsOf } from "./hierarchies.ts";
import { fieldOf, Gauges, peek, poke, succeeds, wordsOf } from "./kernel-files.ts";
import { type Freezer, signal, treeOf } from "./process-tree.ts";
import { soon } from "./wait.ts";

const isThreaded = ({ version, controllers }: Place) => version === 2 && controllers.length === 0;

/** One guest's cgroups. A reading is undefined where no cgroup gives it. */
export class Group {
  readonly #places: readonly Place[];
  readonly #unified: string | undefined;
  readonly #gauges = new Gauges();

  constructor(places: readonly Place[]) {
    this.#places = places;
    this.#unified = places.find(({ version }) => version === 2)?.folder;
    for (const place of places) {
      mkdirSync(place.folder, { recursive: true });
      if (isThreaded(place)) poke(join(place.folder, "cgroup.type"), "threaded");
    }
  }

  /**
   * The files to which a process of one thread writes 0 to move in. Moving a whole process makes the kernel wait for an
   * RCU grace period, which takes longer than a sandbox's start. A thread that moves itself is spared that.
   */
  get entrances(): string[] {
    return this.#places.map((place) =>
      join(place.folder, place.version === 1 ? "tasks" : isThreaded(place) ? "cgroup.threads" : "cgroup.procs"),
    );
  }

  /** Moves a process and its descendants in, unless it came in by itself. */
  async take(root: number): Promise<void> {
    const outside = this.#places.filter(({ folder }) => !membersOf(folder).includes(root));
    if (outside.length === 0) return;
    // A parent is moved before its children are listed, so any that it forks later are born inside.
    for (const { pid } of treeOf(root)) {
      for (const { folder } of outside) await writeFile(join(folder, "cgroup.procs"), `${pid}`).catch(unless("ESRCH"));
    }
  }

  limit(bounds: Bounds): void {
    for (const place of this.#places) {
      for (const setting of settingsOf(place, bounds)) {
        try {
          poke(join(place.folder, setting.file), setting.value);
        } catch (error) {
          unless(setting.unless)(error);
        }
      }
    }
  }

  get freezer(): Freezer | undefined {
    const folder = this.#unified;
    if (!folder) return undefined;
    return {
      freeze() {
        poke(join(folder, "cgroup.freeze"), 1);
        return soon(() => !peek(join(folder, "cgroup.events")).includes("frozen 0"), limits.freezeMs);
      },
      thaw: () => poke(join(folder, "cgroup.freeze"), 0),
    };
  }

  cpuSeconds(): number | undefined {
    if (this.#unified) return fieldOf(peek(join(this.#unified, "cpu.stat")), "usage_usec") / 1e6;
    const place = this.#of("cpuacct");
    return place && Number(peek(join(place.folder, "cpuacct.usage"))) / 1e9;
  }

  /** Processes that the kernel has killed for want of memory. */
  memoryKills(): number | undefined {
    const place = this.#of("memory");
    const file = place?.version === 2 ? "memory.events" : "memory.oom_control";
    return place && fieldOf(this.#gauges.read(`${place.folder}/${file}`), "oom_kill");
  }

  forksRefused(): number | undefined {
    const place = this.#of("pids");
    return place && fieldOf(this.#gauges.read(`${place.folder}/pids.events`), "max");
  }

  /** Its processes and threads. */
  tasks(): number | undefined {
    const place = this.#of("pids");
    return place && Number.parseInt(this.#gauges.read(`${place.folder}/pids.current`), 10);
  }

  /** Gives up its descriptors until the next reading, so that idle guests hold none. */
  rest(): void {
    this.#gauges.close();
  }

  async remove(): Promise<void> {
    this.rest();
    for (const { folder } of this.#places) await removeGroup(folder);
  }

  #of(controller: string): Place | undefined {
    return this.#places.find(({ controllers }) => controllers.includes(controller));
  }
}

/** Ends whatever is still in a guest's cgroup. One that will not empty is left for the next hand's sweep. */
export async function removeGroup(folder: string): Promise<void> {
  await soon(() => {
    if (succeeds(() => rmdirSync(folder)) || !existsSync(folder)) return true;
    for (const id of membersOf(folder)) signal(id, "SIGKILL");
    return false;
  }, limits.killGraceMs);
}

/** Threads, as a threaded cgroup lists no processes. One in another process namespace is listed as 0. */
function membersOf(folder: string): number[] {
  const file = existsSync(join(folder, "tasks")) ? "tasks" : "cgroup.threads";
  return wordsOf(peek(join(folder, file)))
    .map(Number)
    .filter(Boolean);
}

const unless = (harmless: string | undefined) => (error: unknown) => {
  if (!harmless || (error as NodeJS.ErrnoException).code !== harmless) throw error;
};

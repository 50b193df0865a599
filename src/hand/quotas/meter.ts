import type { Isolation } from "../../protocol/sandbox.ts";
import type { Group } from "./group.ts";
import type { Bounds } from "./hierarchies.ts";
import { holdsMore, type Process, temporaryBytes, treeOf } from "./process-tree.ts";

export interface Reading {
  readonly cpuSeconds: number;
  /** `killed` if the kernel has dealt with it since the last reading, and `over` if it falls to the hand. */
  readonly memory: "within" | "killed" | "over";
  readonly outOfProcesses: boolean;
}

/** Measures a guest: by its cgroups where it has them, and by `/proc` for the rest. */
export class Meter {
  readonly #root: number;
  readonly #group: Group;
  readonly #bounds: Bounds;
  readonly #isolation: Isolation;
  #cpuSeconds = 0;
  #memoryKills = 0;
  #init: number | undefined;

  constructor(root: number, group: Group, bounds: Bounds, isolation: Isolation) {
    this.#root = root;
    this.#group = group;
    this.#bounds = bounds;
    this.#isolation = isolation;
  }

  /** `alive` is false once the guest's process id may be another's. Without `withCpu` the CPU time is the last known. */
  read(alive: boolean, withCpu = true): Reading {
    const tree = this.#lazyTree(alive);
    return {
      cpuSeconds: withCpu ? this.#cpu(tree) : this.#cpuSeconds,
      memory: this.#memory(tree),
      outOfProcesses: this.#outOfProcesses(tree),
    };
  }

  cpuSeconds(alive: boolean): number {
    return this.#cpu(this.#lazyTree(alive));
  }

  tasks(): number {
    return this.#group.tasks() ?? this.#lazyTree(true)().length;
  }

  /** Whether ending a command would be no cure: files hold most of the memory, or process 1 was killed for it. */
  isClogged(): boolean {
    const bytes = this.#temporaryBytes();
    return bytes === undefined || bytes > (this.#bounds.memoryBytes ?? 0) / 2;
  }

  /** Whether it holds too much memory, where no cgroup prevents that. */
  isOverMemory(): boolean {
    return this.#group.memoryKills() === undefined && this.#memory(this.#lazyTree(true)) === "over";
  }

  #temporaryBytes(): number | undefined {
    if (this.#isolation !== "bubblewrap") return 0;
    this.#init ??= treeOf(this.#root).drop(1).next().value?.pid;
    return this.#init && temporaryBytes(this.#init);
  }

  #lazyTree(alive: boolean): () => Process[] {
    let tree: Process[] | undefined;
    return () => (tree ??= alive ? [...treeOf(this.#root)] : []);
  }

  #cpu(tree: () => Process[]): number {
    const seconds = this.#group.cpuSeconds() ?? tree().reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);
    // A walk misses a process that ends meanwhile, and a removed cgroup reads as zero.
    this.#cpuSeconds = Math.max(this.#cpuSeconds, seconds);
    return this.#cpuSeconds;
  }

  #memory(tree: () => Process[]): Reading["memory"] {
    const { memoryBytes } = this.#bounds;
    if (!memoryBytes) return "within";
    const kills = this.#group.memoryKills();
    if (kills === undefined)
      return tree().length > 0 && holdsMore(tree(), memoryBytes - (this.#temporaryBytes() ?? 0)) ? "over" : "within";
    if (kills <= this.#memoryKills) return "within";
    this.#memoryKills = kills;
    return "killed";
  }

  #outOfProcesses(tree: () => Process[]): boolean {
    const { tasks } = this.#bounds;
    if (!tasks) return false;
    const refused = this.#group.forksRefused();
    return refused === undefined ? tree().reduce((sum, { threads }) => sum + threads, 0) >= tasks : refused > 0;
  }
}

import { limits } from "../protocol/limits.ts";
import { type Node, refuse, type Site } from "./syntax.ts";

/** The sites of the containers and functions that a value may be. */
export type Sites = ReadonlySet<Site>;

export const none: Sites = new Set();
export const only = (site: Site): Sites => new Set([site]);

/** The slot for an array's items, a variable's value, a function's result, and whatever is put under a computed key. */
export const unnamed = "";

const slotFor = (key: string) => (/^\d/.test(key) ? unnamed : key);

/** What each site may hold, as far as is known. It only grows, and the work of growing it is bounded. */
export class Holdings {
  readonly #program: Node;
  readonly #slots = new Map<Site, Map<string, Set<Site>>>();
  #work = 0;
  /** How much has been learned. */
  facts = 0;

  constructor(program: Node) {
    this.#program = program;
  }

  spend(work: number): void {
    this.#work += work;
    if (this.#work > limits.planAnalysisStepsMax) {
      refuse(this.#program, "The plan is too intricate to follow its values through. Split it, or simplify it.");
    }
  }

  union(all: readonly Sites[]): Sites {
    const union = new Set<Site>();
    for (const sites of all) {
      this.spend(1 + sites.size);
      for (const site of sites) union.add(site);
    }
    return union;
  }

  learn(known: Set<Site>, sites: Sites): void {
    const { size } = known;
    this.spend(1 + sites.size);
    for (const site of sites) known.add(site);
    this.facts += known.size - size;
  }

  /** What may be found under this key, or under any if none is given. */
  inside(holders: Sites, key?: string): Sites {
    const found: Sites[] = [];
    for (const holder of holders) {
      const slots = this.#slots.get(holder);
      if (key === undefined) found.push(none, ...(slots?.values() ?? []));
      else for (const slot of new Set([unnamed, slotFor(key)])) found.push(slots?.get(slot) ?? none);
    }
    return this.union(found);
  }

  /** Gives the holders back. */
  store(holders: Sites, sites: Sites, key = unnamed): Sites {
    for (const holder of sites.size > 0 ? holders : none) {
      const slots = this.#slots.get(holder) ?? new Map<string, Set<Site>>();
      const held = slots.get(slotFor(key)) ?? new Set();
      this.#slots.set(holder, slots.set(slotFor(key), held));
      this.learn(held, sites);
    }
    return holders;
  }

  /** Spreads objects into another, key by key. */
  copy(sources: Sites, target: Site): void {
    this.spend(sources.size);
    for (const source of sources) {
      for (const [key, sites] of this.#slots.get(source) ?? []) this.store(only(target), sites, key);
    }
  }
}

import { clean, joined, type Provenance } from "../protocol/provenance.ts";
import type { Meter } from "./meter.ts";
import { type Code, childrenOf, isFunction, type Node, type Site } from "./syntax.ts";
import type { Place } from "./values.ts";

/**
 * What each variable and container owes to the decisions that could have changed it. It is kept by site, since the
 * place that another run would have changed is known only by where it comes from.
 */
export class Taints {
  readonly #code: Code;
  readonly #meter: Meter;
  readonly #bySite = new Map<Site, Readonly<{ provenance: Provenance; until: number }>>();
  readonly #writes = new Map<Node, readonly Site[]>();

  constructor(code: Code, meter: Meter) {
    this.#code = code;
    this.#meter = meter;
  }

  of({ site, born }: Place): Provenance {
    const taint = this.#bySite.get(site);
    return taint && born <= taint.until ? taint.provenance : clean;
  }

  /** All that has had a say in when effects happened. */
  get clock(): Provenance {
    return this.of({ site: "clock", born: 0 });
  }

  add(site: Site, provenance: Provenance, until = this.#meter.steps): void {
    const before = this.#bySite.get(site) ?? { provenance: clean, until };
    this.#bySite.set(site, { provenance: joined(before.provenance, provenance), until: Math.max(before.until, until) });
  }

  /** Taints every place born by `until` that the node could change, whether or not it did. */
  addWritesOf(node: Node, provenance: Provenance, until?: number): void {
    const sites = this.#writes.get(node) ?? this.#findWrites(node);
    this.#meter.work(sites.length / 4);
    for (const site of sites) this.add(site, provenance, until);
  }

  #findWrites(root: Node): readonly Site[] {
    const sites = new Set<Site>();
    const nodes = new Set([root]);
    for (const node of nodes) {
      const change = this.#code.changes.get(node);
      this.#meter.work(1 + (change ? (change.writes.size + change.calls.size) / 4 : 0));
      for (const site of change?.writes ?? []) sites.add(site);
      for (const called of change?.calls ?? []) nodes.add(called);
      for (const child of childrenOf(node)) if (!isFunction(child)) nodes.add(child);
    }
    const found = [...sites];
    this.#writes.set(root, found);
    return found;
  }
}

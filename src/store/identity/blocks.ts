import { EventEmitter } from "node:events";
import { matchesHost } from "../../net/guard.ts";
import type { BlockKind } from "../../protocol/audit.ts";
import { matches } from "../../protocol/text.ts";
import type { Store } from "../store.ts";
import type { BlockRow } from "../tables/audit.ts";

/** Something that is about to be done, by all that a block could name. */
export interface Deed {
  readonly tenant: string;
  readonly session?: string;
  readonly agent?: string;
  /** The agent of the thread that acts, which may be a member of the session's. */
  readonly member?: string;
  readonly key?: string;
  readonly tool?: string;
  readonly host?: string;
}

export interface Blocks {
  /** Why the deed is forbidden, in a clause such as "an operator has blocked the tool x", if it is. It reads no store. */
  against(deed: Deed): string | undefined;
  /** Patterns, as `matchesHost` reads them. */
  hostsOf(tenant: string): string[];
  /** Tells of any change to the blocks. */
  watch(changed: () => void): Disposable;
  /** Reads them all again, and has the other nodes do so. Whoever has changed them calls this. */
  refresh(): Promise<void>;
}

/** Stands in the place of the tenant, for a block that holds in each. No tenant can have this name. */
export const allTenants = "*";

export type Target = Pick<BlockRow, "kind" | "target">;

const fits: Record<BlockKind, (target: string, value: string) => boolean> = {
  session: (target, id) => target === id,
  agent: (target, id) => target === id,
  key: (target, id) => target === id,
  tool: matches,
  // A name with a dot at its end is the same host.
  host: (target, host) => matchesHost(target, host.toLowerCase().replace(/\.$/, "")),
};

export function covers({ kind, target }: Target, deed: Deed): boolean {
  const values = kind === "agent" ? [deed.agent, deed.member] : [deed[kind]];
  return values.some((value) => value !== undefined && fits[kind](target, value));
}

export function reasonOf({ kind, target }: Target): string {
  return `an operator has blocked the ${kind} ${target}`;
}

/** The blocks in force. Every call asks, so they are all kept in memory. */
export async function loadBlocks({ db, news }: Store): Promise<Blocks> {
  // Each call that is running listens.
  const changes = new EventEmitter<{ changed: [] }>().setMaxListeners(0);
  let byTenant = new Map<string, Target[]>();
  let known = "";
  let latest = Promise.resolve();
  const of = (tenant: string) => [...(byTenant.get(tenant) ?? []), ...(byTenant.get(allTenants) ?? [])];

  async function read(): Promise<void> {
    const rows = await db.selectFrom("blocks").select(["tenant", "kind", "target"]).orderBy("id").execute();
    const text = JSON.stringify(rows);
    if (text === known) return;
    known = text;
    byTenant = Map.groupBy(rows, ({ tenant }) => tenant);
    changes.emit("changed");
  }

  // One after another, so that an older reading never replaces a newer.
  const readInTurn = () => (latest = latest.then(read, read));

  news.keepFresh("blocks", readInTurn);
  await readInTurn();
  return {
    against(deed) {
      const block = of(deed.tenant).find((each) => covers(each, deed));
      return block && reasonOf(block);
    },
    hostsOf: (tenant) => of(tenant).flatMap(({ kind, target }) => (kind === "host" ? target : [])),
    watch(changed) {
      changes.on("changed", changed);
      return { [Symbol.dispose]: () => void changes.off("changed", changed) };
    },
    refresh() {
      news.topic("blocks").tellOthers(null);
      return readInTurn();
    },
  };
}

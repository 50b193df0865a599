import type { Store } from "./store.ts";

/** Something that is about to be done, by all that a block could name. */
export interface Deed {
  readonly tenant: string;
  readonly session?: string;
  readonly agent?: string;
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
}

export const noBlocks: Blocks = { against: () => undefined, hostsOf: () => [], watch: () => new DisposableStack() };

export async function loadBlocks(_store: Store): Promise<Blocks> {
  return noBlocks;
}

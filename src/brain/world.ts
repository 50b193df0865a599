import type { Interceptors } from "../interceptors/interceptors.ts";
import type { MemorySearch } from "../memory/search.ts";
import type { Models } from "../models/models.ts";
import type { Run } from "../plan/run.ts";
import type { Fact } from "../protocol/entries.ts";
import type { TextGate } from "../protocol/text.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { ThreadState } from "../session/state.ts";
import type { Quotas } from "../store/admission/quotas.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import type { Store } from "../store/store.ts";
import type { Functions } from "../tools/functions/functions.ts";
import type { Gateway } from "../tools/gateway.ts";
import type { Context } from "../tools/source.ts";
import type { Harnesses } from "./harness/harnesses.ts";

/** All that a brain can touch. */
export interface World {
  readonly store: Store;
  readonly admission: { readonly quotas: Pick<Quotas, "usedUpBy" | "isBound"> };
  readonly models: Models;
  readonly gateway: Gateway;
  readonly functions: Functions;
  readonly harnesses: Harnesses;
  readonly interceptors: Interceptors;
  readonly blocks: Blocks;
  readonly sandboxes: Pick<Sandboxes, "checkpoint">;
  readonly memory: MemorySearch;
  readonly gate: TextGate;
  readonly limits: TurnLimits;
  now(): number;
}

/** A brain's interpreters by thread, each where the log will say that it is. They only save replaying. */
export type Machines = Map<string, Readonly<{ runId: string; taken: number; machine: Run }>>;

/** What an effect is carried out with. Its `state` is as it was when the effect began. */
export interface Performer extends Context {
  readonly world: World;
  readonly machines: Machines;
  latest(): ThreadState;
  /** Adds an entry ahead of the outcome. It returns once that is on disk, or the effect has been abandoned. */
  readonly log: (fact: Fact) => Promise<void>;
}

/** An entry that an effect adds. It has an id if that had to be known before. */
export interface Outcome {
  readonly id?: string;
  readonly fact: Fact;
}

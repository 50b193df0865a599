import type { MemorySearch } from "../memory/search.ts";
import type { Models } from "../models/models.ts";
import type { TextGate } from "../protocol/text.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { SessionState } from "../session/state.ts";
import type { Claim } from "../store/claim.ts";
import type { Store } from "../store/store.ts";
import type { ToolSource } from "../tools/source.ts";

/** All that a brain can touch. */
export interface World {
  readonly store: Store;
  readonly models: Models;
  readonly gateway: ToolSource;
  readonly sandboxes: Pick<Sandboxes, "checkpoint">;
  readonly memory: MemorySearch;
  readonly gate: TextGate;
  readonly limits: TurnLimits;
  now(): number;
}

/** What an effect is carried out with. */
export interface Performer {
  readonly world: World;
  readonly claim: Claim;
  /** As it was when the effect began. */
  readonly state: SessionState;
  latest(): SessionState;
  readonly signal: AbortSignal;
}

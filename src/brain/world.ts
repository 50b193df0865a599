import type { MemorySearch } from "../memory/search.ts";
import type { Models } from "../models/models.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { Store } from "../store/store.ts";
import type { ToolSource } from "../tools/source.ts";

/** All that a brain can touch. */
export interface World {
  readonly store: Store;
  readonly models: Models;
  readonly gateway: ToolSource;
  readonly memory: MemorySearch;
  readonly gate: TextGate;
  readonly limits: TurnLimits;
  now(): number;
}

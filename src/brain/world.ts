import type { Models } from "../models/models.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TurnLimits } from "../session/actions.ts";
import type { Store } from "../store/store.ts";
import type { Gateway } from "../tools/gateway.ts";

/** All that a brain can touch. */
export interface World {
  readonly store: Store;
  readonly models: Models;
  readonly gateway: Gateway;
  readonly gate: TextGate;
  readonly limits: TurnLimits;
  now(): number;
}

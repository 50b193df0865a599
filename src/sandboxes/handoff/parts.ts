import type { Guarded } from "../../net/guarded.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Store } from "../../store/store.ts";
import type { Vaults } from "../../vault/vaults.ts";

/** What handoffs are made with. */
export interface HandoffParts {
  readonly store: Store;
  readonly vaults: Pick<Vaults, "signingKey">;
  readonly guarded: Pick<Guarded, "fetchFor">;
  /** Where other installations reach this one, with a slash at its end. Undefined if that is not known. */
  readonly ownAddress: () => string | undefined;
}

export function refused(reason: string): ApiError {
  return new ApiError(400, `The handoff is refused: ${reason}.`, { code: "handoff_refused" });
}

/** The sender did not answer, or broke off. That may pass. */
export class Unpulled extends ApiError {
  constructor(reason: string) {
    super(400, `The handoff's files could not be pulled: ${reason}.`, { code: "handoff_unreachable" });
  }
}

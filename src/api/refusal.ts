import { ApiError, diskFullMessage, isDiskFull } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { Unavailable } from "../protocol/unavailable.ts";
import { UnknownCommit } from "../store/database.ts";

/** What a client is told of anything that was thrown. */
export function toApiError(thrown: unknown): ApiError {
  if (thrown instanceof ApiError) return thrown;
  if (isDiskFull(thrown)) return new ApiError(507, `Nothing was stored. ${diskFullMessage}`);
  if (thrown instanceof Unavailable) {
    const code = thrown instanceof UnknownCommit ? "outcome_unknown" : "unavailable";
    return new ApiError(503, thrown.forClients, { code, retryAfterMs: limits.unavailableRetryMs });
  }
  return new ApiError(500, "Drover met an internal error. The server's output has the details.");
}

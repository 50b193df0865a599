import { ApiError, diskFullMessage, isDiskFull } from "../protocol/errors.ts";

/** What a client is told of anything that was thrown. */
export function toApiError(thrown: unknown): ApiError {
  if (thrown instanceof ApiError) return thrown;
  if (isDiskFull(thrown)) return new ApiError(507, `Nothing was stored. ${diskFullMessage}`);
  return new ApiError(500, "Drover met an internal error. The server's output has the details.");
}

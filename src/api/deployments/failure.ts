import { type DeploymentError, type LastingErrorType, lastingErrorTypes } from "../../protocol/deployment.ts";
import { ApiError, OperatorError } from "../../protocol/errors.ts";

/** From the refusal that `POST /v1/sessions` would have given to the error of a run. */

/** Any other reason that the API has a type for is that type's name, less `_error`. */
const renamed: Readonly<Record<string, LastingErrorType>> = {
  memory_store_not_found: "session_resource_not_found_error",
  version_of_this_skill_not_found: "skill_not_found_error",
};

/** As against a fault of the server's, such as a hand that cannot be reached. */
export function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status < 500;
}

export function runErrorOf(error: unknown): DeploymentError {
  if (!isRefusal(error)) {
    const isTold = error instanceof ApiError || error instanceof OperatorError;
    const message = isTold ? error.message : "Drover met an internal error. The server's output has the details.";
    return { type: "unknown_error", message };
  }
  const { status, reason = "", message } = error;
  if (reason === "key_ended") return { type: "unknown_error", message, drover: { cause: reason } };
  const lasting = renamed[reason] ?? lastingErrorTypes.find((type) => type === `${reason}_error`);
  const passing = status === 429 ? "session_rate_limited_error" : "session_creation_rejected_error";
  return { type: lasting ?? passing, message };
}

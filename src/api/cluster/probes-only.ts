import { Hono } from "hono";
import { ApiError } from "../../protocol/errors.ts";
import type { Env } from "../probes/requests.ts";
import { toApiError } from "../refusal.ts";

/** All that a node without the API serves. */
export function probesOnly(probes: Hono<Env>): Hono<Env> {
  const refusal = ({ status, type, message }: ApiError) =>
    Response.json({ type: "error", error: { type, message } }, { status });
  const elsewhere = "This node has only the brain role. Send requests to one with the api role.";
  return new Hono<Env>()
    .route("/", probes)
    .notFound(() => refusal(new ApiError(404, elsewhere)))
    .onError((error) => refusal(toApiError(error)));
}

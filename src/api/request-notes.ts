import type { ServerResponse } from "node:http";
import type { ApiError } from "../protocol/errors.ts";
import { idPattern } from "../protocol/ids.ts";
import type { About } from "../protocol/output.ts";
import { spanRefOf, traceContextIn } from "../protocol/trace-context.ts";
import type { Caller } from "../store/identity/keys.ts";

/** What serving a request has found out about it, for the metrics and the operator's output. */
export interface RequestNotes {
  readonly caller?: Pick<Caller, "tenant" | "actor">;
  readonly refusal?: ApiError;
}

const notes = new WeakMap<ServerResponse, RequestNotes>();

export function noteOn(response: ServerResponse, more: RequestNotes): void {
  notes.set(response, { ...notes.get(response), ...more });
}

export function notesOn(response: ServerResponse): RequestNotes {
  return notes.get(response) ?? {};
}

/** Only ids, so nothing that a client chose to put in a path or a query is ever printed. */
export function aboutRequest(response: ServerResponse): About {
  const { caller } = notesOn(response);
  const { url = "", headers } = response.req;
  const [, session = ""] = /^[^?]*\/v1\/sessions\/(sesn_[^/?]*)/.exec(url) ?? [];
  const trace = traceContextIn(headers);
  return {
    request_id: response.getHeader("request-id")?.toString(),
    tenant: caller?.tenant,
    key_id: caller?.actor,
    session_id: idPattern.test(session) ? session : undefined,
    trace_id: trace && spanRefOf(trace.traceparent)?.traceId,
  };
}

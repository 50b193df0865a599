import { legacyEvent } from "../../protocol/a2a/legacy.ts";
import type { A2aVersion } from "../../protocol/a2a/wire.ts";
import { type ApiError, invalid } from "../../protocol/errors.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { clip } from "../../protocol/text.ts";
import { A2aError, rpcRefusal } from "./errors.ts";
import { answer, type Entering, enter, readBody, requireVersion } from "./exchange.ts";
import { legacyMethods, methods, type Operation, successors } from "./methods.ts";

/** A refusal names the request's id, if that was read before it. */
const ids = new WeakMap<Request, string | number>();

export function refuseRpc(error: ApiError, message: string, request: Request): Response {
  return rpcRefusal(error, message, ids.get(request) ?? null);
}

export async function serveRpc(entering: Entering): Promise<Response> {
  const { request } = entering.raw;
  const entered = await enter(entering);
  const body = await readBody(entering);
  if (!isJsonObject(body)) throw new A2aError("INVALID_REQUEST", "Send one JSON-RPC request. A2A has no batches.");
  const { jsonrpc, id, method, params = {} } = body;
  if (typeof id !== "string" && typeof id !== "number")
    throw new A2aError("INVALID_REQUEST", "id: must be a string or a number. A2A has no notifications.");
  ids.set(request, id);
  if (jsonrpc !== "2.0") throw new A2aError("INVALID_REQUEST", 'jsonrpc: must be "2.0"');
  if (typeof method !== "string") throw new A2aError("INVALID_REQUEST", "method: must be a string");

  const version = requireVersion(request);
  const operation = operationNamed(method, version);
  if (!isJsonObject(params)) throw invalid("params: must be an object");
  const call = { ...entered, version };
  const reply = (result: unknown) => ({ jsonrpc, id, result });
  return answer(call, await operation(call, params), {
    reply,
    event: ({ event, isLast }) => reply(version === "0.3" ? legacyEvent(event, isLast) : event),
  });
}

const byVersion: Record<A2aVersion, Record<string, Operation>> = { "1.0": methods, "0.3": legacyMethods };

function operationNamed(method: string, version: A2aVersion): Operation {
  const within = <Value>(table: Record<string, Value>) => (Object.hasOwn(table, method) ? table[method] : undefined);
  const operation = within(byVersion[version]);
  if (operation) return operation;
  const successor = within(successors);
  const other = version === "1.0" ? "0.3" : "1.0";
  const message = successor
    ? `${method} is from a draft of A2A. Use ${successor[0]} with the header A2A-Version: 1.0, or ${successor[1]} in 0.3.`
    : within(byVersion[other])
      ? `${method} is a method of A2A ${other}, and this request is of ${version}. Send the header A2A-Version: ${other}.`
      : `A2A ${version} has no method ${JSON.stringify(clip(method, 100))}.`;
  throw new A2aError("METHOD_NOT_FOUND", message);
}

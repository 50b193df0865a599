import { ApiError, type ErrorStatus } from "../../protocol/errors.ts";

/** Each of the protocol's errors, with its JSON-RPC code and its HTTP status. */
const kinds = {
  PARSE_ERROR: [-32700, 400],
  INVALID_REQUEST: [-32600, 400],
  METHOD_NOT_FOUND: [-32601, 404],
  INVALID_PARAMS: [-32602, 400],
  INTERNAL_ERROR: [-32603, 500],
  TASK_NOT_FOUND: [-32001, 404],
  TASK_NOT_CANCELABLE: [-32002, 409],
  UNSUPPORTED_OPERATION: [-32004, 400],
  CONTENT_TYPE_NOT_SUPPORTED: [-32005, 415],
  VERSION_NOT_SUPPORTED: [-32009, 400],
} as const;

type Kind = keyof typeof kinds;

export class A2aError extends ApiError {
  readonly kind: Kind;

  constructor(kind: Kind, message: string) {
    super(kinds[kind][1], message);
    this.kind = kind;
  }
}

/** The protocol's word for a refusal, and the status that goes with it. It has none for those of a key or a server. */
function translated(error: ApiError): { kind?: Kind; status: ErrorStatus } {
  const as = (kind: Kind) => ({ kind, status: kinds[kind][1] });
  if (error instanceof A2aError) return as(error.kind);
  if (error.reason === "invocation_not_found") return as("TASK_NOT_FOUND");
  if (error.reason === "session_not_found" || error.status === 400) return as("INVALID_PARAMS");
  if (error.status === 409 || error.reason === "owner_only") return as("UNSUPPORTED_OPERATION");
  return error.status === 500 ? as("INTERNAL_ERROR") : { status: error.status };
}

const statusNames: Partial<Record<ErrorStatus, string>> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  409: "FAILED_PRECONDITION",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
  503: "UNAVAILABLE",
  507: "RESOURCE_EXHAUSTED",
};

function detailsOf(kind: Kind | undefined, { code, retryAfterSeconds }: ApiError): object[] {
  const detail = (type: string, fields: object) => ({ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields });
  if (kind) return [detail("ErrorInfo", { reason: kind, domain: "a2a-protocol.org" })];
  return [
    ...(code ? [detail("ErrorInfo", { reason: code, domain: "drover" })] : []),
    ...(retryAfterSeconds ? [detail("RetryInfo", { retryDelay: `${retryAfterSeconds}s` })] : []),
  ];
}

function reply(body: object, status: number): Response {
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return Response.json(body, { status, headers });
}

export function restRefusal(error: ApiError, message: string): Response {
  const { kind, status } = translated(error);
  const isPrecondition = kind === "UNSUPPORTED_OPERATION" || kind === "VERSION_NOT_SUPPORTED";
  const name = isPrecondition ? "FAILED_PRECONDITION" : (statusNames[status] ?? "INVALID_ARGUMENT");
  return reply({ error: { code: status, status: name, message, details: detailsOf(kind, error) } }, status);
}

/** What JSON-RPC has a code for is answered with 200. */
export function rpcRefusal(error: ApiError, message: string, id: unknown): Response {
  const { kind, status } = translated(error);
  const details = detailsOf(kind, error);
  const body = { code: kind ? kinds[kind][0] : -32000, message, data: details.length > 0 ? details : undefined };
  return reply({ jsonrpc: "2.0", id, error: body }, kind ? 200 : status);
}

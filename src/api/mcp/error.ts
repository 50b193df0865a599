import type { ApiError } from "../../protocol/errors.ts";

/** The refusal of a whole request, in JSON-RPC's form. */
export function rpcError(status: number, code: number, message: string, data?: object): Response {
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message, data } }, { status, headers });
}

/** For a refusal that may pass: which limit it was, and when to try again. */
export function retryAdvice({ code, retryAfterSeconds }: ApiError): object | undefined {
  return retryAfterSeconds ? { error_code: code, retry_after_seconds: retryAfterSeconds } : undefined;
}

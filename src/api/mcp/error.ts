/** The refusal of a whole request, in JSON-RPC's form. */
export function rpcError(status: number, code: number, message: string): Response {
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message } }, { status, headers });
}

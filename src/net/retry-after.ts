/** The wait that a `Retry-After` header asks for, as seconds or as a date. Nothing, if it asks for none. */
export function retryAfterMs(header: unknown, now: number): number | undefined {
  if (typeof header !== "string") return undefined;
  const waitMs = /^\d+(\.\d+)?$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  // To take "0", or a date that a slower clock wrote, at its word would use up every try at once.
  return waitMs > 0 && Number.isFinite(waitMs) ? waitMs : undefined;
}

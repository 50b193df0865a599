/** The server's refusal, with its message, or a server that could not be reached. */
export class DroverError extends Error {
  override readonly name = "DroverError";
  /** Undefined if no answer came. */
  readonly status: number | undefined;
  /** As in `not_found_error`. */
  readonly type: string;

  constructor(message: string, { status, type, cause }: { status?: number; type: string; cause?: unknown }) {
    super(message, { cause });
    this.status = status;
    this.type = type;
  }

  /** How a restart looks, from here or through a reverse proxy. */
  get isUnreachable(): boolean {
    return this.type === "connection_error";
  }
}

export function unreachable(url: string, error: unknown): DroverError {
  const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  const why = cause instanceof Error ? cause.message : String(cause);
  return new DroverError(`Cannot reach Drover at ${url}: ${why}.`, { type: "connection_error", cause });
}

/** An answer that is not in Drover's own form comes from something in between. */
export function refusal(url: string, status: number, body: unknown): DroverError {
  const { error } = (body ?? {}) as { error?: { type?: string; message?: string } };
  const type = error?.type ?? (status >= 500 ? "connection_error" : "api_error");
  return new DroverError(error?.message ?? `${url} answered ${status}.`, { status, type });
}

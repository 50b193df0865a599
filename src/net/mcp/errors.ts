/** The server has answered with an error, so what became of the request is known. */
export class ServerError extends Error {}

/** The server has turned a message away with an HTTP status. */
export class Rejected extends Error {
  readonly status: number;
  readonly headers: Headers;
  /** It no longer knows the session. The protocol says 404 for that, and many servers say 400. */
  readonly isForgotten: boolean;

  constructor({ status, headers }: Response, detail: string, hadSession: boolean) {
    super(`it answered HTTP ${status}${detail && `: ${detail}`}`);
    this.status = status;
    this.headers = headers;
    this.isForgotten = hadSession && (status === 404 || (status === 400 && /session|not initialized/i.test(detail)));
  }

  get isDenial(): boolean {
    return this.status === 401 || this.status === 403;
  }
}

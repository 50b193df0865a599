/** The ways in which dealing with a remote agent fails, beyond the protocol's own errors. */

/** It is not there to answer now. Whatever was being sent, it has not taken. */
export class Down extends Error {
  /** How long it has asked to be left alone. */
  readonly retryAfterMs: number | undefined;

  constructor(message: string, retryAfterMs?: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
  }
}

export const waitAskedBy = (error: unknown) => (error instanceof Down ? error.retryAfterMs : undefined);

/** It has not taken the request, and would not take it again. */
export class Declined extends Error {}

/** What it sent is false or out of bounds, and none of that is kept. */
export class Unacceptable extends Error {}

import { OperatorError } from "./errors.ts";

/**
 * Something that Drover depends on is out of reach, or too busy, and the same work may succeed later. A client gets 503
 * with `Retry-After`. The operator gets the message once, so it should stay the same for as long as the fault lasts.
 */
export class Unavailable extends OperatorError {
  /** What a client is told, which names no host. */
  readonly forClients: string;

  constructor(message: string, { forClients = message, cause }: { forClients?: string; cause?: unknown } = {}) {
    super(message, { cause });
    this.forClients = forClients;
  }
}

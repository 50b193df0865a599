import pg from "pg";
import { causeOf } from "../../protocol/errors.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import { UnknownCommit } from "../database.ts";

/** Classes of SQLSTATE: the connection failed, too many of them, a shutdown or a start, a standby, a silent transaction. */
const lostCodes = /^(08|53300|57P0[1235]|25006|25P03)/;
/** A serialization failure, a deadlock, a lock that did not come in time, and a twin that was inserted first. */
const raceCodes = new Set(["40001", "40P01", "55P03", "23505"]);
const timeoutCodes = new Set(["57014", "55P03"]);

const stateOf = (error: unknown) => (error instanceof pg.DatabaseError ? (error.code ?? "") : undefined);

/** Of an error from `pg`. All that PostgreSQL did not say itself comes from the socket, or from a time-out. */
export function isLost(error: unknown): boolean {
  const state = stateOf(error);
  return state === undefined ? !(error instanceof TypeError) : lostCodes.test(state);
}

/** Another node's migration has changed the columns that a prepared statement returns. */
export function isOutdated(error: unknown): boolean {
  return error instanceof pg.DatabaseError && error.routine === "RevalidateCachedQuery";
}

/** The transaction is undone, and a second go would see what the winner has committed. */
export function isRace(error: unknown): boolean {
  return raceCodes.has(stateOf(error) ?? "") || isOutdated(error);
}

export const isTimeout = (error: unknown) => timeoutCodes.has(stateOf(error) ?? "");

export function busy(cause?: unknown): Unavailable {
  return new Unavailable(
    "The database is too busy: a wait for a connection, a lock or a statement ran out. Work goes on by itself.",
    { forClients: "Drover's database is too busy. Try again in a moment.", cause },
  );
}

/** Gives all the failures of one outage the same words, so that they are printed once, and says when it is over. */
export class Outage {
  readonly #say: (line: string) => void;
  #message: string | undefined;

  constructor(say: (line: string) => void) {
    this.#say = say;
  }

  failure(cause: unknown): Unavailable {
    this.#message ??= `The database is out of reach (${causeOf(cause)}). Work goes on by itself once it is back.`;
    const forClients = "Drover cannot reach its database. Try again in a moment.";
    return new Unavailable(this.#message, { forClients, cause });
  }

  unknownCommit(cause: unknown): UnknownCommit {
    const forClients =
      "Drover lost its database while it was storing this, so it may or may not be stored. " +
      "Look before you repeat it, or repeat it with the same Idempotency-Key.";
    return new UnknownCommit(this.failure(cause).message, { forClients, cause });
  }

  end(): void {
    if (this.#message === undefined) return;
    this.#message = undefined;
    this.#say("The database is back.");
  }
}

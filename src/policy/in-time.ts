import { type Context, createContext, runInContext } from "node:vm";

let realm: Context | undefined;

/** Throws if the work takes too long. Nothing else can stop a function that never yields. */
export function inTime<Result>(timeout: number, work: () => Result): Result {
  realm = Object.assign(realm ?? createContext(), { work });
  return runInContext("work()", realm, { timeout }) as Result;
}

/** Node makes that error in the other realm, so it is no `Error` of ours. */
export function isOutOfTime(error: unknown): boolean {
  return (error as { code?: unknown } | null)?.code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
}

import { createHmac } from "node:crypto";
import { invalid } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { once } from "../store/idempotency.ts";
import type { Transaction } from "../store/store.ts";
import { readQuery } from "./request.ts";
import type { Call, Route, Staged } from "./route.ts";

/** Runs a route's change in one transaction, and once for each `Idempotency-Key`. */

export async function stage(
  route: Extract<Route, { stage: unknown }>,
  call: Call<string, unknown, unknown>,
  json: unknown,
) {
  return commitStaged(await route.stage(call), (make) => change({ ...route, change: (_, tx) => make(tx) }, call, json));
}

/** `commit` makes the staged change in a transaction, or decides against it. What was not made is discarded. */
export async function commitStaged<Reply, Result>(
  staged: Staged<Reply>,
  commit: (make: (tx: Transaction) => Promise<Reply>) => Promise<Result>,
): Promise<Result> {
  // A commit that reports a failure may still have happened, so from here on nothing is discarded.
  let made: Reply | undefined;
  try {
    return await commit(async (tx) => (made = await staged.change(tx)));
  } finally {
    if (!made) await staged.discard();
  }
}

export async function change(
  route: Extract<Route, { change: unknown }>,
  call: Call<string, unknown, unknown>,
  json: unknown,
) {
  const { request } = call.raw;
  const key = request.headers.get("idempotency-key");
  if (key === null) return call.store.transaction((tx) => route.change(call, tx));
  if (!key || key.length > limits.idempotencyKeyCharsMax) {
    throw invalid(`Idempotency-Key: must be 1 to ${limits.idempotencyKeyCharsMax} characters`);
  }
  const { pathname } = new URL(request.url);
  const attempt = {
    tenant: call.tenant,
    // One API key must not be given the reply to another.
    key: `${call.actor} ${key}`,
    // A body can hold a secret, which could be guessed against a plain digest.
    fingerprint: createHmac("sha256", call.vaults.deriveKey("idempotency"))
      .update(JSON.stringify([route.method, pathname, readQuery(request.url), json]))
      .digest("hex"),
    now: call.now,
  };
  let fresh: object | undefined;
  const kept = await call.store.transaction((tx) =>
    once(tx, attempt, async () => {
      fresh = await route.change(call, tx);
      const reply = route.shownOnce ? { ...fresh, [route.shownOnce]: null } : fresh;
      return { reply, sessionId: route.method === "DELETE" ? null : subjectOf(pathname, reply) };
    }),
  );
  return fresh ?? kept;
}

/** A kept reply is erased with the session, memory store or vault that it tells of. */
function subjectOf(pathname: string, { id, session_id }: { id?: unknown; session_id?: unknown }): string | null {
  return /\b(sesn|memstore|vlt)_\w+/.exec(`${pathname} ${String(id)} ${String(session_id)}`)?.[0] ?? null;
}

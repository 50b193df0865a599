import type { Fetch } from "../../net/fetch.ts";
import { retryAfterMs } from "../../net/retry-after.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { DeliveryAttempt, PushEndpoint } from "../../protocol/webhooks.ts";
import type { PushSecrets } from "../../vault/safe.ts";

export interface Posting {
  readonly url: string;
  readonly id: string;
  readonly body: string;
  /** What proves who sent it. */
  readonly proof: Readonly<Record<string, string>>;
}

export interface Answer extends Pick<DeliveryAttempt, "http_status" | "error"> {
  /** What its `Retry-After` asks for. */
  readonly askedMs?: number;
}

/** A push carries what its caller asked for. */
export function asAsked(
  { scheme, version }: PushEndpoint["push"],
  { token, credentials }: PushSecrets,
): Posting["proof"] {
  return {
    ...(version === "1.0" && { "content-type": "application/a2a+json" }),
    ...(token && { "x-a2a-notification-token": token }),
    ...(scheme && credentials && { authorization: `${scheme} ${credentials}` }),
  };
}

/** One request. It follows no redirect, reads nothing of the answer but its head, and never rejects. */
export async function post(fetch: Fetch, { url, id, body, proof }: Posting, stopping: AbortSignal): Promise<Answer> {
  const headers = { "content-type": "application/json", "user-agent": "Drover", "webhook-id": id, ...proof };
  const deadline = timeoutSignal(limits.webhookAttemptMs);
  const signal = AbortSignal.any([deadline, stopping]);
  try {
    const response = await fetch(url, { method: "POST", headers, body, signal, redirect: "manual" });
    await response.body?.cancel().catch(() => {});
    const askedMs = retryAfterMs(response.headers.get("retry-after"), Date.now());
    return { http_status: response.status, error: response.ok ? null : objectionTo(response.status), askedMs };
  } catch (error) {
    const cause = deadline.aborted ? `no answer came within ${limits.webhookAttemptMs / 1000} s` : causeOf(error);
    return { http_status: null, error: cause };
  }
}

function objectionTo(status: number): string {
  return `the endpoint answered ${status}${status >= 300 && status < 400 ? ", and redirects are not followed" : ""}`;
}

/** When to try again after a failure, if at all. `chance`, from 0 to 1, spreads out those that failed together. */
export function retryTime(
  { tries, retry_until }: { tries: number; retry_until: number },
  now: number,
  chance: number,
  askedMs = 0,
): number | undefined {
  if (now >= retry_until) return undefined;
  const waitMs = Math.min(limits.webhookRetryBaseMs * 2 ** tries, limits.webhookRetryWaitMsMax);
  const longerMs = Math.max(waitMs * (1 - chance / 4), Math.min(askedMs, limits.webhookRetryWaitMsMax));
  return Math.min(now + Math.round(longerMs), retry_until);
}

import { limits } from "../protocol/limits.ts";
import { spellingsOf } from "../protocol/spellings.ts";
import { clip, isLonger } from "../protocol/text.ts";
import type { ShownReply } from "../protocol/vault.ts";

/** A token endpoint may put tokens that we have never seen in a reply that we cannot use. */
const tokenField = /((?:access|refresh|id)_token"?\s{0,8}[:=]\s{0,8}"?)[^"&\s]+/g;

/** A server's refusal, fit to pass on. It is scrubbed before it is cut, so that no half of a secret is left. */
export function shownReply(response: Response, body: string | undefined, secrets: readonly string[]): ShownReply {
  const spellings = secrets.flatMap(spellingsOf).sort((a, b) => b.length - a.length);
  const scrub = (text: string) =>
    spellings.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text).replace(tokenField, "$1[redacted]");
  const whole = scrub(body ?? "");
  return {
    status_code: response.status,
    content_type: scrub(response.headers.get("content-type") ?? ""),
    body: clip(whole, limits.shownReplyCharsMax),
    body_truncated: body === undefined || isLonger(whole, limits.shownReplyCharsMax),
  };
}

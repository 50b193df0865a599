import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import type { ShownReply } from "../protocol/vault.ts";

/** As `application/x-www-form-urlencoded` spells it. */
export function formEncoded(text: string): string {
  return new URLSearchParams({ v: text }).toString().slice("v=".length);
}

/** The ways in which a server is likely to repeat a secret. */
export function spellingsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  return [...new Set([secret, json, json.replaceAll("/", "\\/"), formEncoded(secret), ...base64Cores(secret)])];
}

/** What the base64 of any text that holds the secret must hold, at each of the three alignments. */
function base64Cores(secret: string): string[] {
  const bytes = Buffer.from(secret);
  const cores = [0, 1, 2].map((shift) =>
    Buffer.concat([Buffer.alloc(shift), bytes])
      .toString("base64")
      .slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes.length) * 4) / 3)),
  );
  return cores.filter((core) => core.length >= 8);
}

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
    body_truncated: body === undefined || whole.length > limits.shownReplyCharsMax,
  };
}

/** The ways in which a secret is sent, or is likely to be repeated. Whatever scrubs one looks for all of them. */

export const inJson = (secret: string) => JSON.stringify(secret).slice(1, -1);
export const inUrl = (secret: string) => encodeURIComponent(secret.toWellFormed());
/** As `application/x-www-form-urlencoded` spells it. */
export const inForm = (secret: string) => new URLSearchParams({ v: secret }).toString().slice("v=".length);

export function spellingsOf(secret: string): string[] {
  const json = inJson(secret);
  const all = [secret, json, json.replaceAll("/", "\\/"), inUrl(secret), inForm(secret), ...inBase64(secret)];
  return [...new Set(all)].filter(Boolean);
}

/** What the base64 of any text that holds the secret must hold, at each of the three alignments. */
function inBase64(secret: string): string[] {
  return [0, 1, 2].map((before) => {
    const bytes = Buffer.concat([Buffer.alloc(before), Buffer.from(secret)]);
    return bytes.toString("base64").slice(Math.ceil((before * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

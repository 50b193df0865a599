import { createHmac } from "node:crypto";

const encodedPrefix = "whsec_";

function keyOf(secret: string): Buffer {
  return secret.startsWith(encodedPrefix)
    ? Buffer.from(secret.slice(encodedPrefix.length), "base64")
    : Buffer.from(secret);
}

/**
 * The headers of Standard Webhooks, with a signature for each secret, so that its libraries can verify a request. Its own
 * library hashes in JavaScript, and a body here can be a whole prompt.
 */
export function signed(id: string, body: string, secrets: readonly string[]): Record<string, string> {
  const seconds = Math.floor(Date.now() / 1000);
  const signatures = secrets.map((secret) =>
    createHmac("sha256", keyOf(secret)).update(`${id}.${seconds}.`).update(body).digest("base64"),
  );
  return {
    "webhook-id": id,
    "webhook-timestamp": `${seconds}`,
    "webhook-signature": signatures.map((signature) => `v1,${signature}`).join(" "),
  };
}

import { createPublicKey, hkdfSync, KeyObject } from "node:crypto";
import { EmbeddedJWK } from "jose/jwk/embedded";
import { CompactSign } from "jose/jws/compact/sign";
import { compactVerify } from "jose/jws/compact/verify";
import { fingerprintOf } from "../../net/pinned.ts";
import type { Announcement, Welcome } from "../../protocol/joining.ts";

/**
 * Announcements and welcomes are JSON Web Signatures under keys that are derived from the token, so the token itself is
 * never sent. Every hand has that token, so an announcement is first signed with the key that only its own hand has.
 */

type Kind = "announcement" | "welcome";

const keyFor = (token: string, kind: Kind) => new Uint8Array(hkdfSync("sha256", token, "", `drover hand ${kind}`, 32));
const parse = (bytes: Uint8Array): unknown => JSON.parse(Buffer.from(bytes).toString());

function seal(text: string, token: string, kind: Kind): Promise<string> {
  return new CompactSign(Buffer.from(text)).setProtectedHeader({ alg: "HS256" }).sign(keyFor(token, kind));
}

async function unseal(sealed: string, token: string, kind: Kind): Promise<Uint8Array> {
  return (await compactVerify(sealed, keyFor(token, kind), { algorithms: ["HS256"] })).payload;
}

export async function sealAnnouncement(announcement: Announcement, key: KeyObject, token: string): Promise<string> {
  const header = { alg: "Ed25519", jwk: createPublicKey(key).export({ format: "jwk" }) };
  const signed = await new CompactSign(Buffer.from(JSON.stringify(announcement))).setProtectedHeader(header).sign(key);
  return seal(signed, token, "announcement");
}

/** What it says is unchecked. `fingerprint` is that of the key that signed it. */
export async function openAnnouncement(sealed: string, token: string): Promise<{ said: unknown; fingerprint: string }> {
  const signed = await unseal(sealed, token, "announcement");
  const { payload, key } = await compactVerify(signed, EmbeddedJWK, { algorithms: ["Ed25519"] });
  return {
    said: parse(payload),
    fingerprint: fingerprintOf(KeyObject.from(key as Parameters<typeof KeyObject.from>[0])),
  };
}

export function sealWelcome(welcome: Welcome, token: string): Promise<string> {
  return seal(JSON.stringify(welcome), token, "welcome");
}

export async function openWelcome(sealed: string, token: string): Promise<unknown> {
  return parse(await unseal(sealed, token, "welcome"));
}

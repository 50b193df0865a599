import {
  calculateJwkThumbprint,
  compactVerify,
  decodeJwt,
  decodeProtectedHeader,
  EmbeddedJWK,
  jwtVerify,
  SignJWT,
} from "jose";
import { z } from "zod";
import { readBounded } from "../../net/bounded.ts";
import type { Fetch } from "../../net/fetch.ts";
import { causeOf, describeProblem } from "../../protocol/errors.ts";
import {
  installationId,
  type Offer,
  type OfferClaims,
  offerClaims,
  offerType,
  proofType,
} from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { jwksPath, type SigningKey, signingAlgorithm } from "../../vault/signing.ts";
import { refused, Unpulled } from "./parts.ts";

/** An offer, which its sender signs, and the proof with which its recipient pulls. Each is a JWT of its own type. */

const algorithms = [signingAlgorithm];

export function signOffer({ privateKey, publicKey: { alg, kid } }: SigningKey, claims: OfferClaims): Promise<string> {
  return new SignJWT(claims).setProtectedHeader({ alg, typ: offerType, kid }).sign(privateKey);
}

const offerHeader = z.object({ typ: z.literal(offerType), kid: installationId });
const keySet = z.object({ keys: z.array(z.unknown()) });
const publicKey = z.object({ kty: z.literal("OKP"), crv: z.literal("Ed25519"), x: z.string() });

function decoded(token: string): Offer {
  let said: { header: unknown; claims: unknown };
  try {
    said = { header: decodeProtectedHeader(token), claims: decodeJwt(token) };
  } catch {
    throw refused("its offer is no JWT");
  }
  const { data, error } = z.object({ header: offerHeader, claims: offerClaims }).safeParse(said);
  if (error) throw refused(`its offer is malformed: ${describeProblem(error, "the offer")}`);
  return { ...data.claims, sender: data.header.kid };
}

/** What can be refused without asking the sender is refused first. The signing key must be one that `iss` publishes. */
export async function verifyOffer(own: SigningKey, token: string, fetch: Fetch, signal: AbortSignal): Promise<Offer> {
  const offer = decoded(token);
  const now = Date.now();
  if (offer.aud !== own.publicKey.kid)
    throw refused(`its offer is for another recipient, ${offer.aud}, and this installation is ${own.publicKey.kid}`);
  if (offer.exp * 1000 <= now) throw refused(`its offer expired at ${timestamp(offer.exp * 1000)}`);
  if (offer.nbf && offer.nbf * 1000 > now + limits.clockSkewMs)
    throw refused(`its offer is not valid before ${timestamp(offer.nbf * 1000)}`);
  if (offer.exp * 1000 > now + limits.offerLifeMsMax + limits.clockSkewMs)
    throw refused(`its offer lasts for more than ${limits.offerLifeMsMax / 1000} seconds`);
  if (!new URL(offer.blobs_url).href.startsWith(new URL(offer.iss).href))
    throw refused("its offer's blobs_url does not lie below its iss");

  for (const each of await keysOf(offer.iss, fetch, signal)) {
    const key = publicKey.safeParse(each).data;
    if (!key || (await calculateJwkThumbprint(key).catch(() => "")) !== offer.sender) continue;
    if (await compactVerify(token, key, { algorithms }).catch(() => false)) return offer;
  }
  throw refused(`its offer's signature is not that of ${offer.iss}`);
}

async function keysOf(issuer: string, fetch: Fetch, given: AbortSignal): Promise<unknown[]> {
  try {
    const signal = AbortSignal.any([given, timeoutSignal(limits.handoffKeysMs)]);
    const response = await fetch(new URL(`.${jwksPath}`, issuer), { signal, redirect: "error" });
    const body = await readBounded(response, limits.handoffKeysBytesMax);
    if (!response.ok) throw new Error(`it answered with HTTP ${response.status}`);
    const { data } = keySet.safeParse(await new Response(body).json().catch(() => undefined));
    if (!data) throw new Error("they are no JWKS");
    return data.keys;
  } catch (error) {
    throw new Unpulled(`the keys of ${issuer} cannot be read, as ${causeOf(error)}`);
  }
}

/** It names the sender, so no sender can show it to another. */
export function signProof({ privateKey, publicKey }: SigningKey, { sender, jti }: Offer): Promise<string> {
  const { alg, kty, crv, x } = publicKey;
  return new SignJWT({ aud: sender, sub: jti })
    .setProtectedHeader({ alg, typ: proofType, jwk: { kty, crv, x } })
    .setExpirationTime(new Date(Date.now() + limits.clockSkewMs))
    .sign(privateKey);
}

/** The installation that asks for this handoff, if the proof holds. */
export async function proverOf(own: SigningKey, proof: string, handoffId: string): Promise<string | undefined> {
  const expected = {
    algorithms,
    typ: proofType,
    audience: own.publicKey.kid,
    subject: handoffId,
    requiredClaims: ["exp"],
  };
  const proven = await jwtVerify(proof, EmbeddedJWK, expected).catch(() => undefined);
  return proven?.protectedHeader.jwk && calculateJwkThumbprint(proven.protectedHeader.jwk);
}

import { type AgentCard, type AgentCardSignature, canonicalizeAgentCard } from "@a2a-js/sdk";
import { base64url, createLocalJWKSet, decodeProtectedHeader, flattenedVerify } from "jose";
import type { Fetch } from "../../net/fetch.ts";
import { keySet, type Peer } from "../../protocol/delegation.ts";
import { limits } from "../../protocol/limits.ts";
import { Unacceptable } from "./failures.ts";
import { readDocument } from "./http.ts";

interface Reading {
  readonly fetch: Fetch;
  readonly signal: AbortSignal;
}

/**
 * Throws unless a signature holds. Where the owner has named no keys, a card is held to those that it names itself, and
 * one that names none passes. The SDK's own check prints each failure, and cannot tell a bad key from a missing one.
 */
export async function requireSigned(reading: Reading, { jwks }: Peer, json: unknown, card: AgentCard): Promise<void> {
  const claims = card.signatures.slice(0, limits.cardSignaturesMax).flatMap((signature) => {
    const keys = jwks ?? keysNamedBy(signature);
    return keys ? { signature, keys } : [];
  });
  if (claims.length === 0 && jwks) throw new Unacceptable("its card is not signed");
  if (claims.length === 0) return;
  // The SDK leaves the security schemes out of a card that it has parsed, and so out of those that it signs.
  const payloads = new Set([json as AgentCard, card].map((each) => base64url.encode(canonicalizeAgentCard(each))));
  for (const { signature, keys } of claims) {
    const known = createLocalJWKSet(typeof keys === "string" ? await readKeys(reading, keys) : keys);
    for (const payload of payloads)
      if (await flattenedVerify({ ...signature, payload }, known).catch(() => false)) return;
  }
  throw new Unacceptable("its card's signature does not verify");
}

function keysNamedBy(signature: AgentCardSignature): string | undefined {
  try {
    const { jku } = decodeProtectedHeader(signature);
    return jku === undefined ? undefined : new URL(jku).href;
  } catch {
    throw new Unacceptable("its card's signature is malformed");
  }
}

async function readKeys({ fetch, signal }: Reading, url: string) {
  const what = "the set of its keys";
  const { json } = await readDocument(fetch, { url, what, bytesMax: limits.cardBytesMax }, signal);
  const { data } = keySet.safeParse(json);
  if (!data) throw new Unacceptable(`${what} is malformed`);
  return data;
}

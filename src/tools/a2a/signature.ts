import { AgentCard, type AgentCardSignature, AgentSkill, canonicalizeAgentCard } from "@a2a-js/sdk";
import { base64url, createLocalJWKSet, decodeProtectedHeader, flattenedVerify, type JWK } from "jose";
import { z } from "zod";
import type { Fetch } from "../../net/fetch.ts";
import { canonical } from "../../protocol/a2a/canonical.ts";
import type { Peer } from "../../protocol/delegation.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { Down, Unacceptable } from "./failures.ts";
import { readDocument } from "./http.ts";

interface Reading {
  readonly fetch: Fetch;
  readonly signal: AbortSignal;
}

/**
 * Throws unless one signature holds. Where the owner has named no keys, a card is held to those that it names itself, and
 * one that names none passes. The SDK's own check prints each failure, and cannot tell a bad key from a missing one.
 */
export async function requireSigned(reading: Reading, { jwks }: Peer, json: unknown, card: AgentCard): Promise<void> {
  const signatures = card.signatures.slice(0, limits.cardSignaturesMax);
  const bySource = Map.groupBy(signatures, (signature) => jwks ?? keysNamedBy(signature));
  const failures: unknown[] = [];
  for (const [source, signed] of bySource) {
    if (!source) continue;
    try {
      const keys = typeof source === "string" ? await readKeys(reading, source) : source.keys;
      if (await isSignedBy(keys, signed, formsOf(json as JsonObject, card))) return;
      failures.push(new Unacceptable("its card's signature does not verify"));
    } catch (error) {
      failures.push(error);
    }
  }
  // Keys that are out of reach for now may be the right ones.
  if (failures.length > 0) throw failures.find((error) => error instanceof Down) ?? failures[0];
  if (jwks) throw new Unacceptable("its card is not signed");
}

/** Signers differ on which empty fields they cover. Each of these forms has all that Drover uses of a card. */
function formsOf(json: JsonObject, card: AgentCard): Set<string> {
  const forms = [
    canonical({ ...json, signatures: undefined }),
    canonical(asSpecified(card)),
    canonicalizeAgentCard(json as unknown as AgentCard),
    // The SDK leaves the security schemes out of a card that it has parsed, and so out of those that it signs.
    canonicalizeAgentCard(card),
  ];
  return new Set(forms.map((form) => base64url.encode(form)));
}

/** The specification has a field left out if it has its default value, unless it is required. The SDK leaves out those too. */
function asSpecified(card: AgentCard): object {
  const { name, description, version, defaultInputModes, defaultOutputModes } = card;
  const skills = card.skills.map((skill) => {
    const { id, name, description, tags } = skill;
    return { ...(AgentSkill.toJSON(skill) as object), id, name, description, tags };
  });
  const required = { name, description, version, defaultInputModes, defaultOutputModes, skills };
  return { ...(AgentCard.toJSON(card) as object), ...required, signatures: undefined };
}

/** Each key is a set of its own, as jose gives up on a set in which several fit a signature's `kid` and `alg`. */
async function isSignedBy(keys: readonly JWK[], signatures: AgentCardSignature[], payloads: Set<string>) {
  for (const known of keys.map((key) => createLocalJWKSet({ keys: [key] })))
    for (const signature of signatures)
      for (const payload of payloads)
        if (await flattenedVerify({ ...signature, payload }, known).catch(() => false)) return true;
  return false;
}

function keysNamedBy(signature: AgentCardSignature): string | undefined {
  try {
    const { jku } = decodeProtectedHeader(signature);
    return jku === undefined ? undefined : new URL(jku).href;
  } catch {
    throw new Unacceptable("its card's signature is malformed");
  }
}

/** RFC 7517 has a reader pass over the keys that it cannot use, which jose does. */
const publishedKeys = z.object({ keys: z.array(z.looseObject({})).max(limits.cardKeysMax) });

async function readKeys({ fetch, signal }: Reading, url: string): Promise<JWK[]> {
  const what = "the set of its keys";
  const { json } = await readDocument(fetch, { url, what, bytesMax: limits.cardBytesMax }, signal);
  const { data } = publishedKeys.safeParse(json);
  if (!data) throw new Unacceptable(`${what} is malformed`);
  return data.keys;
}

import { TreeReader } from "../../blobs/trees/reader.ts";
import { packageManagers, type SandboxSpec } from "../../protocol/environment.ts";
import { invalid, notFound } from "../../protocol/errors.ts";
import type { HandoffExtent, OfferClaims } from "../../protocol/handoff.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Layers } from "../../protocol/tree.ts";
import type { Mark } from "../../protocol/trust.ts";
import { findHandoff, type HandoffRecord, layersOfHandoff, saveHandoff } from "../../store/sandboxes/handoffs.ts";
import { findSession } from "../../store/sessions/sessions.ts";
import { listingOf, totalsOf, treesOf } from "./listings.ts";
import type { HandoffParts } from "./parts.ts";
import { signOffer } from "./tokens.ts";

/** A sandbox at one moment. */
export interface Checkpoint {
  readonly spec: SandboxSpec;
  readonly layers: Layers;
  readonly marks: readonly Mark[];
}

export interface Offering {
  /** An id that is offered again names the same files, for longer. */
  readonly id: string;
  readonly session: SessionRef;
  readonly recipient: string;
  readonly extent: HandoffExtent;
  readonly lifeMs?: number;
  checkpoint(): Promise<Checkpoint>;
}

export async function makeOffer(parts: HandoffParts, offering: Offering) {
  const { store, vaults } = parts;
  const { id, session, recipient, lifeMs = limits.offerLifeMs } = offering;
  const { tenant } = session;
  const iss = parts.ownAddress();
  if (!iss)
    throw invalid(
      "The recipient pulls the files, so it must be told this server's address. Set public_url in drover.yaml.",
    );
  const earlier = await findHandoff(store, tenant, id);
  const kept = earlier && (await layersOfHandoff(store, earlier));
  const { layers, ...about } = earlier && kept ? { ...earlier, layers: kept } : await described(parts, offering);

  const now = Date.now();
  const [iat, exp] = [Math.floor(now / 1000), Math.ceil((now + lifeMs) / 1000)];
  const blobs_url = `${iss}handoffs/${tenant}/${id}/blobs`;
  const claims: OfferClaims = { ...about.claims, iss, aud: recipient, jti: id, iat, exp, blobs_url };
  const offer = await signOffer(vaults.signingKey, claims);
  if (offer.length > limits.offerCharsMax) throw invalid("The environment names too many packages for an offer.");
  const record = await store.transaction(async (tx) => {
    const owner = await findSession(tx, session);
    if (!owner) throw notFound("session", session.id);
    const made: HandoffRecord = {
      tenant,
      id,
      session_id: session.id,
      key_id: owner.key_id,
      direction: "offered",
      peer: recipient,
      extent: offering.extent,
      invocation_id: null,
      moved_blobs: 0,
      moved_bytes: 0,
      created_at: now,
      ...about,
      expires_at: exp * 1000,
      claims,
    };
    await saveHandoff(tx, made, layers);
    return made;
  });
  return { record, offer };
}

async function described({ store }: HandoffParts, offering: Offering) {
  const { spec, layers, marks } = await offering.checkpoint();
  if (spec.options.checkpoints?.enabled === false)
    throw invalid("The sandbox cannot be handed over, as its environment keeps no checkpoints.");
  const all = await treesOf(new TreeReader(store.blobs, offering.session.tenant), layers, offering.extent);
  const listings = Object.entries(all).map(([name, tree]) => {
    const { digest, size } = listingOf(tree);
    if (size > limits.handoffListingBytesMax)
      throw invalid(`The sandbox's ${name} has too many files to be handed over.`);
    return [name, { digest, size }];
  });
  const trees = Object.fromEntries(listings) as OfferClaims["trees"];
  return { layers, ...totalsOf(all.workspace), claims: { trees, environment: environmentOf(spec), marks: [...marks] } };
}

/** A script may hold anything, and a package's address a password. So the script stays behind, and such a package too. */
export function environmentOf({
  config,
  options,
}: Pick<SandboxSpec, "config" | "options">): OfferClaims["environment"] {
  const named = packageManagers.map(
    (manager) => [manager, config.packages[manager].filter((name) => !name.includes("://"))] as const,
  );
  return {
    image: options.image ?? null,
    packages: Object.fromEntries(named.filter(([, names]) => names.length > 0)),
    has_setup_script: !!options.setup_script?.trim(),
  };
}

import { z } from "zod";
import { packageManagers } from "./environment.ts";
import { limits } from "./limits.ts";
import { marks } from "./trust.ts";

/** Handing a sandbox's files to another installation. docs/handoff.md is the extension's specification. */

export const handoffExtension = "urn:drover:a2a:handoff:1";
export const offerType = "drover-handoff+jwt";
export const proofType = "drover-handoff-pull+jwt";
export const blobsKind = "blobs";

/** What travels: `/workspace` alone, or with it the image and the packages that it lies on. */
export const handoffExtent = z.enum(["workspace", "environment"]);
export type HandoffExtent = z.infer<typeof handoffExtent>;

/** An installation is known by the RFC 7638 thumbprint of its signing key. */
export const installationId = z.string().regex(/^[\w-]{43}$/, "must be the kid of an installation's signing key");

/** The extension's `params` on a card. In `return_url`, `{id}` stands for a task's id. */
export const handoffParams = z.object({ recipient: installationId, accepts: handoffExtent, return_url: z.string() });

export const offerText = z.string().max(limits.offerCharsMax);
/** Its value in a message's metadata, and the answer to a request for a task's workspace. */
export const offering = z.object({ offer: offerText });

const digest = z.string().regex(/^[0-9a-f]{64}$/, "must be a SHA-256 digest");
const listing = z.object({ digest, size: z.int().min(0).max(limits.handoffListingBytesMax) });
export type Listing = z.infer<typeof listing>;

const address = z.url({ protocol: /^https?$/ }).max(2048);
const seconds = z.int().min(0).max(8.64e12);

export const offerClaims = z.object({
  iss: address.endsWith("/"),
  aud: installationId,
  jti: z.string().regex(/^[\w-]{1,128}$/),
  iat: seconds,
  nbf: seconds.optional(),
  exp: seconds,
  blobs_url: address,
  trees: z.object({ workspace: listing, image: listing.optional(), packages: listing.optional() }),
  /** What the files were worked on with, whether or not that travels. */
  environment: z.object({
    image: z.string().max(128).nullable(),
    packages: z.partialRecord(z.enum(packageManagers), z.array(z.string().max(512)).max(limits.packagesMax)),
    has_setup_script: z.boolean(),
  }),
  marks,
});

export type OfferClaims = z.infer<typeof offerClaims>;
export type TreeName = keyof OfferClaims["trees"];

/** An offer whose signature holds. */
export interface Offer extends OfferClaims {
  /** The installation that made it. */
  readonly sender: string;
}

export const blobsRequest = z.strictObject({ digests: z.array(digest).min(1).max(limits.handoffBatchBlobsMax) });

/** One side's record of one handoff. */
export interface Handoff {
  readonly type: "handoff";
  readonly id: string;
  readonly session_id: string;
  readonly direction: "offered" | "received";
  /** The other installation. */
  readonly peer: string;
  readonly extent: HandoffExtent;
  /** In the workspace. */
  readonly files: number;
  readonly bytes: number;
  /** The content that has crossed the network, without the listings. */
  readonly moved_blobs: number;
  readonly moved_bytes: number;
  readonly created_at: string;
  /** Of the offer. */
  readonly expires_at: string;
}

/** What a workspace that came back has done to the one that was handed over. */
export interface WorkspaceChanges {
  readonly written: number;
  readonly removed: number;
  /** The first few of both. */
  readonly paths: readonly string[];
}

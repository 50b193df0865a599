import { z } from "zod";
import type { Bytes } from "../archives/bytes.ts";

/**
 * A bundle is a tar archive: `manifest.json`, then files, then `SHA256SUMS`, which lists their digests as `sha256sum`
 * does. So that neither end has to remember them all, a long bundle has earlier lists too, `SHA256SUMS.1` and on. Each
 * list covers the files since the last, and that last list itself.
 */

export const bundleFormat = 1;
export const manifestPath = "manifest.json";
export const lastListPath = "SHA256SUMS";
export const isList = (path: string) => /^SHA256SUMS(\.\d+)?$/.test(path);
export const listLine = (digest: string, path: string) => `${digest}  ${path}\n`;

/** Each kind of bundle adds fields of its own. A reader passes over those that it does not know. */
export const bundleManifest = z.looseObject({
  type: z.literal("drover_bundle"),
  format: z.int().min(1),
  kind: z.string(),
});

export type BundleManifest = z.infer<typeof bundleManifest>;

export type BundleFile =
  | { readonly path: string; readonly size: number; readonly content: Bytes }
  /** A hard link to an earlier file. Both must be named by the digest of their content. */
  | { readonly path: string; readonly sameAs: string };

import { createHash } from "node:crypto";
import { z } from "zod";
import type { Span, Spool } from "../../blobs/spool.ts";
import { ApiError, describeProblem, invalid, messageOf } from "../../protocol/errors.ts";
import type { Image } from "../../protocol/image.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { hostPlatform } from "./platform.ts";
import type { Root } from "./root.ts";

/** Finds the one image for this host in an OCI layout, or in what `docker save` wrote. */

export interface Layout {
  /** Lowest first. `digest` is of the layer without its compression. */
  readonly layers: readonly { readonly content: Span; readonly digest: string }[];
  readonly env: readonly string[];
}

const digest = z.string().regex(/^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/, "must be a sha256 or sha512 digest");
const platform = z.object({ os: z.string().max(64), architecture: z.string().max(64) });
const descriptor = z.object({ digest, mediaType: z.string().optional(), platform: platform.optional() });
const layersOf = <Layer extends z.ZodType>(layer: Layer) => z.array(layer).max(limits.imageLayersMax);

const index = z.object({ manifests: z.array(descriptor) });
const manifest = z.object({ config: descriptor, layers: layersOf(descriptor) });
const dockerManifest = z.array(z.object({ Config: z.string(), Layers: layersOf(z.string()) }));
const configuration = platform.extend({
  config: z.object({ Env: z.array(z.string()).nullish() }).nullish(),
  rootfs: z.object({ diff_ids: layersOf(digest) }),
});

/** The paths of an image's parts in the archive. */
interface Parts {
  readonly config: string;
  readonly layers: readonly string[];
}

const platformOf = ({ os, architecture }: z.infer<typeof platform>) => `${os}/${architecture}`;
const pathOf = (blob: z.infer<typeof descriptor>) => `blobs/${blob.digest.replace(":", "/")}`;

/** Signatures, bills of materials and the like lie beside images, and the format says to pass over unknown types. */
const imageTypes =
  /^application\/vnd\.(oci\.image\.(index|manifest|config)|docker\.(distribution\.manifest(\.list)?|container\.image))\.v[12]\+json$/;
const isOfImage = ({ mediaType }: z.infer<typeof descriptor>) => !mediaType || imageTypes.test(mediaType);

export function imageFormatOf(archive: Root): Image["format"] {
  if (archive.at("usr") || archive.at("bin")) return "rootfs";
  // Newer Dockers write both, and their index also names platforms that were left out.
  return archive.at("manifest.json") ? "docker" : archive.at("index.json") ? "oci" : "rootfs";
}

export async function readLayout(archive: Root, spool: Spool): Promise<Layout> {
  const blobs = new LayoutBlobs(archive, spool);
  const others = new Set<string>();
  const listed = imageFormatOf(archive) === "docker" ? await dockerImages(blobs) : await ociImages(blobs, others);
  const fitting = [];
  // An image with two tags is listed twice.
  for (const parts of new Map(listed.map((each) => [each.config, each])).values()) {
    const config = await blobs.json(parts.config, configuration);
    if (platformOf(config) === hostPlatform) fitting.push({ ...config, paths: parts.layers });
    else others.add(platformOf(config));
  }
  const [image, ...more] = fitting;
  if (more.length > 0) throw invalid(`The archive holds ${fitting.length} images. Save one at a time.`);
  if (!image) {
    const found = others.size > 0 ? `is for ${clip([...others].join(", "), 200)}` : "holds no image";
    throw invalid(`The archive ${found}, and this host needs one for ${hostPlatform}.`);
  }
  const digests = image.rootfs.diff_ids;
  if (digests.length !== image.paths.length)
    throw invalid(`The image's manifest has ${image.paths.length} layers, and its configuration ${digests.length}.`);
  const layers = [];
  for (const [at, path] of image.paths.entries())
    layers.push({ content: await blobs.verified(path), digest: digests[at] ?? "" });
  return { layers, env: image.config?.Env ?? [] };
}

async function dockerImages(blobs: LayoutBlobs): Promise<Parts[]> {
  const images = await blobs.json("manifest.json", dockerManifest.max(limits.imageLayersMax));
  return images.map(({ Config, Layers }) => ({ config: Config, layers: Layers }));
}

/** Adds the platforms that it passes over to `others`. Their blobs need not be there. */
async function ociImages(blobs: LayoutBlobs, others: Set<string>): Promise<Parts[]> {
  const images: Parts[] = [];
  const paths = new Set(["index.json"]);
  for (const path of paths) {
    if (paths.size > limits.imageLayersMax) throw invalid(`The archive has over ${limits.imageLayersMax} manifests.`);
    const found = await blobs.json(path, z.union([index, manifest]));
    if ("layers" in found) {
      if (isOfImage(found.config)) images.push({ config: pathOf(found.config), layers: found.layers.map(pathOf) });
      continue;
    }
    let hasOurs = false;
    for (const entry of found.manifests.filter(isOfImage)) {
      const stated = entry.platform ? platformOf(entry.platform) : hostPlatform;
      // The top index lists images. One below it lists variants of one image, and the first that fits is the one to use.
      const isVariant = path !== "index.json" && !!entry.platform;
      if (stated === hostPlatform) {
        if (!(isVariant && hasOurs)) paths.add(pathOf(entry));
        hasOurs ||= isVariant;
      }
      // Attestations are listed as images for no platform.
      else if (stated !== "unknown/unknown") others.add(stated);
    }
  }
  return images;
}

/** Passes bytes on, and at their end throws unless they have this digest. */
export async function* matching(expected: string, what: string, bytes: AsyncIterable<Uint8Array>) {
  const [algorithm = "", hex] = expected.split(":");
  const hash = createHash(algorithm);
  for await (const chunk of bytes) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest("hex") !== hex) throw invalid(`${what} does not match its digest, ${expected}.`);
}

class LayoutBlobs {
  readonly #archive: Root;
  readonly #spool: Spool;

  constructor(archive: Root, spool: Spool) {
    this.#archive = archive;
    this.#spool = spool;
  }

  /** A blob that is named by a digest must have it. */
  async verified(path: string): Promise<Span> {
    const content = this.#archive.fileAt(path)?.content;
    if (!content) throw invalid(`The archive lacks ${clip(path, 200)}, which its manifest names.`);
    const hex = /(?:^|[/:])([0-9a-f]{128}|[0-9a-f]{64})(?:\.json)?$/.exec(path)?.[1];
    if (hex) for await (const _ of matching(`sha${hex.length * 4}:${hex}`, "A blob", this.#spool.read(content)));
    return content;
  }

  async json<T>(path: string, schema: z.ZodType<T>): Promise<T> {
    const content = await this.verified(path);
    const named = `The archive's ${clip(path, 200)}`;
    if (content.size > limits.imageJsonBytesMax)
      throw new ApiError(413, `${named} is over the limit of ${limits.imageJsonBytesMax} bytes.`);
    const text = Buffer.concat(await Array.fromAsync(this.#spool.read(content))).toString();
    try {
      return schema.parse(parseBoundedJson(text));
    } catch (error) {
      throw invalid(
        `${named} is not valid: ${error instanceof z.ZodError ? describeProblem(error, "it") : messageOf(error)}`,
      );
    }
  }
}

import { createHash } from "node:crypto";
import { zipSync } from "fflate";
import { createSync, WriteEntry } from "tar";

/** Archives that no well-behaved tool would make, and small ones that any would. */

type Member = ConstructorParameters<typeof WriteEntry>[0] & { body?: string | Buffer };

export const file = (path: string, body: string | Buffer = "", mode = 0o644): Member => ({ path, body, mode });
export const folder = (path: string, mode = 0o755): Member => ({ path, type: "Directory", mode });
export const link = (path: string, linkpath: string): Member => ({ path, type: "SymbolicLink", linkpath });
export const hardLink = (path: string, linkpath: string): Member => ({ path, type: "Link", linkpath });

export function tarOf(...members: Member[]): Buffer {
  if (members.length === 0) return Buffer.alloc(1024);
  const entries = members.map(({ body, ...data }) => new WriteEntry({ mtime: new Date(1e12), ...data }, body));
  return Buffer.concat([...createSync({ preservePaths: true }, entries)]);
}

export function zipOf(...members: Member[]): Buffer {
  const entries = members.map(({ path, type, body = "", linkpath, mode = 0o777 }) => {
    const kind = type === "SymbolicLink" ? 0o120000 : type === "Directory" ? 0o40000 : 0o100000;
    const name = type === "Directory" ? `${path}/` : path;
    return [name, [Buffer.from(linkpath ?? body), { os: 3, attrs: (kind | mode) << 16 }]];
  });
  return Buffer.from(zipSync(Object.fromEntries(entries)));
}

const sha256 = (bytes: Buffer | string) => createHash("sha256").update(bytes).digest("hex");
export const architecture = process.arch === "x64" ? "amd64" : process.arch;

function configOf(layers: Buffer[], more: object): string {
  const rootfs = { type: "layers", diff_ids: layers.map((layer) => `sha256:${sha256(layer)}`) };
  return JSON.stringify({ os: "linux", architecture, rootfs, ...more });
}

/** The members of an OCI layout. Its index lists another platform and an attestation too, whose blobs are left out. */
export function ociLayout(layers: Buffer[], { config = {}, compress = (layer: Buffer) => layer } = {}): Member[] {
  const members: Member[] = [];
  const blob = (content: Buffer | string) => {
    members.push(file(`blobs/sha256/${sha256(content)}`, content));
    return { digest: `sha256:${sha256(content)}`, size: content.length };
  };
  const packed = layers.map((layer) => blob(compress(layer)));
  const manifest = blob(JSON.stringify({ schemaVersion: 2, layers: packed, config: blob(configOf(layers, config)) }));
  const absent = (os: string, architecture: string) => ({
    digest: `sha256:${sha256(os)}`,
    platform: { os, architecture },
  });
  const ours = { ...manifest, platform: { os: "linux", architecture } };
  const laterVariant = absent("linux", architecture);
  const listed = [absent("linux", "s390x"), ours, laterVariant, absent("unknown", "unknown")];
  const platforms = blob(JSON.stringify({ manifests: listed }));
  const empty = { ...blob("{}"), mediaType: "application/vnd.oci.empty.v1+json" };
  const artifact = blob(JSON.stringify({ config: empty, layers: [] }));
  const manifests = [
    { ...platforms, mediaType: "application/vnd.oci.image.index.v1+json" },
    { ...artifact, mediaType: "application/vnd.oci.image.manifest.v1+json" },
    { ...blob("<notes/>"), mediaType: "application/xml" },
  ];
  return [...members, file("index.json", JSON.stringify({ manifests })), file("oci-layout", "{}")];
}

/** The members of what Docker wrote before version 25, in which a repeated layer is a link. */
export function dockerSave(layers: Buffer[], config = {}): Member[] {
  const json = configOf(layers, config);
  const Layers = layers.map((_, at) => `${sha256(`${at}`)}/layer.tar`);
  const members = layers.map((layer, at) =>
    layers.indexOf(layer) < at ? link(Layers[at], `../${Layers[layers.indexOf(layer)]}`) : file(Layers[at], layer),
  );
  const Config = `${sha256(json)}.json`;
  return [...members, file(Config, json), file("manifest.json", JSON.stringify([{ Config, Layers }]))];
}

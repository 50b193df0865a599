import assert from "node:assert";
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { Header, type HeaderData, Pax } from "tar";
import { limits } from "../../protocol/limits.ts";
import { paddingFor } from "../trees/tar.ts";
import { type BundleFile, type BundleManifest, bundleFormat, lastListPath, listLine, manifestPath } from "./format.ts";

const blockBytes = 512;

/** A bundle's bytes. Each file is read to its end before the next is asked for. */
export async function* writeBundle(
  about: { readonly kind: string; readonly created_at: string },
  files: AsyncIterable<BundleFile> | Iterable<BundleFile>,
): AsyncGenerator<Uint8Array> {
  const mtime = new Date(about.created_at);
  const lines: string[] = [];
  let lists = 0;

  async function* add(file: BundleFile): AsyncGenerator<Uint8Array> {
    const { path } = file;
    if ("sameAs" in file) {
      yield* headerOf({ type: "Link", path, mtime, linkpath: file.sameAs, size: 0 });
      lines.push(listLine(posix.basename(path), path));
      return;
    }
    yield* headerOf({ type: "File", path, mtime, size: file.size });
    const hash = createHash("sha256");
    let size = 0;
    for await (const chunk of file.content) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
    assert(size === file.size, `${path} changed while it was read`);
    yield paddingFor(size);
    lines.push(listLine(hash.digest("hex"), path));
  }

  function addText(path: string, text: string): AsyncGenerator<Uint8Array> {
    const bytes = Buffer.from(text);
    return add({ path, size: bytes.length, content: [bytes] });
  }

  const manifest: BundleManifest = { type: "drover_bundle", format: bundleFormat, ...about };
  yield* addText(manifestPath, `${JSON.stringify(manifest, null, 2)}\n`);
  for await (const file of files) {
    if (lines.length === limits.bundleListFilesMax)
      yield* addText(`${lastListPath}.${++lists}`, lines.splice(0).join(""));
    yield* add(file);
  }
  yield* addText(lastListPath, lines.splice(0).join(""));
  yield Buffer.alloc(2 * blockBytes);
}

function headerOf(data: HeaderData): Uint8Array[] {
  const block = Buffer.alloc(blockBytes);
  const isTooLong = new Header({ mode: 0o600, uid: 0, gid: 0, ...data }).encode(block);
  return isTooLong ? [new Pax(data).encode(), block] : [block];
}

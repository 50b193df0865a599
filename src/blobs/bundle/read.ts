import { createHash } from "node:crypto";
import { posix } from "node:path";
import { text } from "node:stream/consumers";
import { invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import { type Bytes, cutShort } from "../archives/bytes.ts";
import { type ArchiveEntry, plainPath, refusal } from "../archives/check.ts";
import { decompressed } from "../archives/compression.ts";
import { uncheckedTarEntries } from "../archives/tar.ts";
import { digestOf, digestPattern } from "../blobs.ts";
import {
  type BundleFile,
  type BundleManifest,
  bundleFormat,
  bundleManifest,
  isList,
  lastListPath,
  listLine,
  manifestPath,
} from "./format.ts";

export interface OpenBundle extends AsyncDisposable {
  readonly manifest: BundleManifest;
  /** A file's digest comes after it, so nothing may take effect until these have ended without throwing. */
  readonly files: AsyncIterable<BundleFile>;
}

/** Reads a bundle, which may be compressed, as far as its manifest. */
export async function openBundle(bytes: Bytes): Promise<OpenBundle> {
  const entries = uncheckedTarEntries(decompressed(bytes));
  await using opened = new AsyncDisposableStack();
  opened.use(entries);
  const first = await entries.next();
  const said = !first.done && first.value.path === manifestPath ? await textOf(first.value) : "";
  const manifest = manifestOf(said);
  const kept = opened.move();
  return {
    manifest,
    files: filesOf(entries, [listLine(digestOf(said), manifestPath)]),
    [Symbol.asyncDispose]: () => kept.disposeAsync(),
  };
}

function manifestOf(said: string): BundleManifest {
  let manifest: BundleManifest;
  try {
    manifest = bundleManifest.parse(JSON.parse(said));
  } catch {
    throw invalid(`The archive is no bundle of Drover's: it does not begin with a valid ${manifestPath}.`);
  }
  if (manifest.format <= bundleFormat) return manifest;
  throw invalid(
    `The bundle was written by a newer Drover (format ${manifest.format}, and this version reads ${bundleFormat}): upgrade Drover to read it.`,
  );
}

/** `lines` is what the next list must say. */
async function* filesOf(entries: AsyncIterable<ArchiveEntry>, lines: string[]): AsyncGenerator<BundleFile> {
  let hasEnded = false;
  for await (const entry of entries) {
    const path = plainPath(entry.path, (problem) => refusal(entry.path, problem));
    if (hasEnded) throw refusal(path, `comes after ${lastListPath}, which ends a bundle`);
    if (isList(path)) {
      const list = await textOf(entry);
      compare(lines.splice(0), list, path);
      lines.push(listLine(digestOf(list), path));
      hasEnded = path === lastListPath;
    } else if (lines.length >= limits.bundleListFilesMax) {
      throw refusal(path, "stands where a list of digests is due");
    } else if (entry.type === "hard link") {
      const sameAs = plainPath(entry.target, (problem) => refusal(path, `is a link whose target ${problem}`));
      const digest = posix.basename(path);
      if (!digestPattern.test(digest) || posix.basename(sameAs) !== digest)
        throw refusal(path, "is a link to other content");
      yield { path, sameAs };
      lines.push(listLine(digest, path));
    } else if (entry.type === "file") {
      const hash = createHash("sha256");
      const content = tapped(entry.content, (chunk) => hash.update(chunk));
      yield { path, size: entry.size, content };
      for await (const _unread of content);
      lines.push(listLine(hash.digest("hex"), path));
    } else throw refusal(path, `is a ${entry.type}, and a bundle holds only files`);
  }
  if (!hasEnded) throw cutShort();
}

function compare(found: readonly string[], list: string, listPath: string): void {
  if (found.join("") === list) return;
  const listed = list.split(/(?<=\n)/);
  const differing = found.find((line) => !listed.includes(line)) ?? listed.find((line) => !found.includes(line));
  const path = differing?.replace(/^\S*\s*/, "").trimEnd() ?? listPath;
  throw invalid(`The bundle has been altered: ${JSON.stringify(clip(path, 300))} is not as ${listPath} lists it.`);
}

async function* tapped(content: Bytes, see: (chunk: Uint8Array) => void): AsyncGenerator<Uint8Array> {
  for await (const chunk of content) {
    see(chunk);
    yield chunk;
  }
}

function textOf({ path, size, content }: ArchiveEntry): Promise<string> {
  if (size > limits.bundleTextBytesMax) throw refusal(path, `is over the limit of ${limits.bundleTextBytesMax} bytes`);
  return text(ReadableStream.from(content));
}

import { type EntryData, Parser } from "tar";
import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { atMost, type Bytes, cutShort } from "./bytes.ts";
import { ArchiveCheck, type ArchiveEntry, type ArchiveRules, type EntryHeader, refusal } from "./check.ts";
import { decompressed } from "./compression.ts";

type Piece =
  | { readonly type: "entry"; readonly header: EntryHeader }
  | { readonly type: "content"; readonly data: Uint8Array }
  | { readonly type: "entry end" }
  /** A part of the archive itself, after the entries that begin in it. */
  | { readonly type: "archive"; readonly data: Uint8Array };

type Check = Pick<ArchiveCheck, "admit" | "finish">;

/** The entries of a plain tar archive. The archive is good only if this ends without throwing. */
export function tarEntries(plain: Bytes, rules: ArchiveRules): AsyncGenerator<ArchiveEntry> {
  return entriesOf(scan(plain, new ArchiveCheck(rules), { needsEnd: rules.holds !== "layer" }));
}

/** The same with no check, and so with no memory of earlier entries. The caller must judge each name and kind. */
export function uncheckedTarEntries(plain: Bytes): AsyncGenerator<ArchiveEntry> {
  return entriesOf(scan(plain, { admit: (entry) => entry, finish: async () => {} }));
}

async function* entriesOf(pieces: AsyncGenerator<Piece>): AsyncGenerator<ArchiveEntry> {
  async function* content(): AsyncGenerator<Uint8Array> {
    for (let next = await pieces.next(); !next.done && next.value.type !== "entry end"; next = await pieces.next())
      if (next.value.type === "content") yield next.value.data;
  }
  for await (const piece of pieces) if (piece.type === "entry") yield { ...piece.header, content: content() };
}

/**
 * Passes a workspace's archive on as plain tar, with its names byte for byte. It may throw after the last chunk, so the
 * caller unpacks nothing until it has ended.
 */
export async function* checkWorkspaceArchive(archive: Bytes): AsyncGenerator<Uint8Array> {
  const bytesMax = limits.archiveBytesMax;
  const plain = atMost(bytesMax, decompressed(atMost(bytesMax, archive)));
  const check = new ArchiveCheck({ bytesMax, entriesMax: limits.archiveEntriesMax, holds: "folder" });
  for await (const piece of scan(plain, check)) if (piece.type === "archive") yield piece.data;
}

/** Uses the parser and not the library's reader, which passes over entries of unknown kinds that `tar` would unpack. */
async function* scan(plain: Bytes, check: Check, { needsEnd = true } = {}): AsyncGenerator<Piece> {
  const parser = new Parser({ onwarn });
  let hasEnded = false;
  let contentLeft = 0;
  function* parsed(): Generator<Piece> {
    for (let event = nextOf(parser); event; event = nextOf(parser)) {
      if (event.type === "end") hasEnded = true;
      else if (event.type === "body") {
        contentLeft -= event.data.length;
        yield { type: "content", data: event.data };
      } else if (event.type === "entryEnd") yield { type: "entry end" };
      else if (event.entry.type !== "TapeVolumeHeader") {
        contentLeft = event.entry.size;
        const header = check.admit(headerOf(event.entry));
        if (header) yield { type: "entry", header };
      }
    }
  }
  for await (const data of plain) {
    parser.push(data);
    yield* parsed();
    yield { type: "archive", data };
  }
  if (!hasEnded && needsEnd) throw cutShort();
  // Go's reader, and so Docker and Podman, also do without the padding of the last file.
  if (!hasEnded && contentLeft === 0) parser.push(Buffer.alloc(parser.bodyRemain));
  parser.end();
  yield* parsed();
  await check.finish();
}

function onwarn(_code: string, message: string): void {
  // So the library calls an archive with no entries. Any other first block has been refused already.
  if (message === "Unrecognized archive format") return;
  throw message.startsWith("Truncated") ? cutShort() : new Error(message);
}

function nextOf(parser: Parser) {
  try {
    return parser.next();
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw invalid(`The archive is damaged near byte ${parser.offset}: ${messageOf(error)}.`);
  }
}

const types: Partial<Record<EntryData["type"], EntryHeader["type"]>> = {
  File: "file",
  OldFile: "file",
  ContiguousFile: "file",
  Directory: "folder",
  SymbolicLink: "link",
  Link: "hard link",
  FIFO: "pipe",
  CharacterDevice: "device",
  BlockDevice: "device",
};

function headerOf({ path, type: given, linkpath = "", size, mode = 0o644, mtime }: EntryData): EntryHeader {
  if (given === "SparseFile") throw refusal(path, "is a sparse file: pack it without --sparse");
  const type = types[given];
  if (!type) throw refusal(path, `is of a kind that Drover does not read (${given})`);
  return { path, type, target: linkpath, size, mode, mtime: mtime?.getTime() || 0 };
}

import { digestOf } from "../blobs/blobs.ts";
import type { Chunk } from "../store/memory/indexing.ts";
import { searchLimits } from "./limits.ts";
import { documentTerms } from "./terms.ts";

/** Where to cut, best first: after a paragraph, a line, a sentence, a word. */
const breaks = [/^.*\n\s*\n/s, /^.*\n/s, /^.*([.!?]\s|[。！？])/s, /^.*[\s，、]/s];

/** The longest start of the text that fits. UTF-8 bytes follow a model's tokens better than characters do. */
function fitting(text: string): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(searchLimits.chunkBytesMax)).read);
}

function split(text: string): string[] {
  const pieces: string[] = [];
  for (let rest = text.trimStart(); rest; ) {
    const most = fitting(rest);
    const cuts = most.length === rest.length ? [] : breaks.map((pattern) => pattern.exec(most)?.[0] ?? "");
    const piece = cuts.find((cut) => cut.length > most.length / 2) ?? most;
    pieces.push(piece.trimEnd());
    rest = rest.slice(piece.length).trimStart();
  }
  return pieces;
}

/** What is indexed and embedded for a chunk. A path often says what its memory is about. */
export function documentOf(path: string, text: string): string {
  return `${path}\n${text}`;
}

/** A memory's distinct chunks. An empty memory has one, so that its path can be found. */
export function chunksOf(path: string, content: string): Chunk[] {
  const pieces = split(content);
  return [...new Set(pieces.length > 0 ? pieces : [""])].map((text) => {
    const document = documentOf(path, text);
    return { digest: digestOf(document), text, terms: documentTerms(document) };
  });
}

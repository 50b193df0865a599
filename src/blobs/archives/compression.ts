import { pipeline, type Transform } from "node:stream";
import { createGunzip, createZstdDecompress } from "node:zlib";
import { Header } from "tar";
import { codeOf, invalid, messageOf } from "../../protocol/errors.ts";
import { ByteReader, type Bytes, cutShort } from "./bytes.ts";

const signatures = {
  gzip: /^1f8b/,
  zstd: /^(28b52ffd|5.2a4d18)/,
  zip: /^504b(0304|0506)/,
  xz: /^fd377a585a00/,
  bzip2: /^425a683[1-9]/,
};

export const headBytes = 512;

/** What the first `headBytes` of a file say that it is. */
export function formatOf(head: Buffer): string | undefined {
  // A tar archive begins with a name, which may look like any signature.
  if (isTarHeader(head)) return "tar";
  const start = head.toString("hex", 0, 6);
  return Object.entries(signatures).find(([, signature]) => signature.test(start))?.[0];
}

function isTarHeader(head: Buffer): boolean {
  try {
    const { cksumValid, nullBlock } = new Header(head);
    return cksumValid || nullBlock;
  } catch {
    return false;
  }
}

/** The plain bytes of a tar archive that may be compressed. They are made only as fast as they are read. */
export async function* decompressed(input: Bytes): AsyncGenerator<Uint8Array> {
  await using bytes = new ByteReader(input);
  const format = formatOf(await bytes.peek(headBytes));
  if (format === "gzip") yield* decoded(bytes.take(), createGunzip({ chunkSize }));
  else if (format === "zstd") yield* decoded(byFrame(bytes), createZstdDecompress({ chunkSize }));
  else if (format === "tar") yield* bytes.take();
  else if (format) throw invalid(`The archive is ${format}. Send a tar archive: plain, gzip or zstd.`);
  else throw invalid("This does not look like a tar archive.");
}

const chunkSize = 256 * 1024;

async function* decoded(input: AsyncIterable<Buffer>, decoder: Transform): AsyncGenerator<Buffer> {
  try {
    // A failure on either side destroys the decoder, and so is thrown here.
    yield* pipeline(input, decoder, () => {});
  } catch (error) {
    if (codeOf(error) === "Z_BUF_ERROR") throw cutShort();
    throw /^Z(STD)?_/.test(String(codeOf(error))) ? invalid(`The archive is damaged: ${messageOf(error)}.`) : error;
  }
}

/**
 * Node's decoder silently drops what follows a frame in the same chunk, and takes half a frame for a whole one. So the
 * chunks are cut where frames end (RFC 8878, section 3.1). Parallel compressors and chunked layers have many frames.
 */
async function* byFrame(bytes: ByteReader): AsyncGenerator<Buffer> {
  const field = async (at: number, length: number) => {
    const head = await bytes.peek(at + length);
    if (head.length < at + length) throw cutShort();
    return head.readUIntLE(at, length);
  };
  while ((await bytes.peek(1)).length > 0) {
    const isSkippable = (await field(0, 4)) >>> 4 === 0x184d2a5;
    if (isSkippable) {
      yield* bytes.take(8 + (await field(4, 4)));
      continue;
    }
    const flags = await field(4, 1);
    const isSingleSegment = (flags & 0x20) !== 0;
    const dictionaryBytes = (1 << (flags & 3)) >> 1;
    const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : Number(isSingleSegment);
    yield* bytes.take(5 + Number(!isSingleSegment) + dictionaryBytes + sizeBytes);
    for (let block = 0; (block & 1) === 0; ) {
      block = await field(0, 3);
      const isOneByteRepeated = (block & 6) === 2;
      yield* bytes.take(3 + (isOneByteRepeated ? 1 : block >> 3));
    }
    if (flags & 4) yield* bytes.take(4);
  }
}

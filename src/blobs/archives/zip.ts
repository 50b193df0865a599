import { promisify } from "node:util";
import { crc32, inflateRaw } from "node:zlib";
import { codeOf, invalid } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { ArchiveCheck, type ArchiveEntry, type ArchiveRules, refusal } from "./check.ts";

/**
 * The directory is read here because fflate tells nothing of modes, by which alone a link differs from a file, and
 * checks no checksum. The offsets are those of PKWARE's APPNOTE, section 4.3.
 */

interface Member {
  readonly path: string;
  readonly mode: number;
  readonly size: number;
  readonly method: number;
  readonly checksum: number;
  readonly packed: Buffer;
}

/** The entries of a zip, without their times. The archive is good only if this ends without throwing. */
export async function* zipEntries(zip: Buffer, rules: ArchiveRules): AsyncGenerator<ArchiveEntry> {
  const check = new ArchiveCheck(rules);
  for (const member of membersOf(zip)) {
    const { path, mode, size } = member;
    const type = path.endsWith("/") ? "folder" : (types[mode >> 12] ?? "device");
    const target = type === "link" && size < limits.pathCharsMax ? (await unpack(member)).toString() : "";
    const header = check.admit({ path, type, target, size, mode: mode & 0o7777 || 0o644, mtime: 0 });
    if (header) yield { ...header, content: type === "file" ? [await unpack(member)] : [] };
  }
  await check.finish();
}

/** By the top four bits of a Unix mode. Windows leaves them all zero. */
const types: Partial<Record<number, ArchiveEntry["type"]>> = {
  0: "file",
  1: "pipe",
  4: "folder",
  8: "file",
  10: "link",
};

const damaged = () => invalid("The zip is damaged or cut short.");

function* membersOf(zip: Buffer): Generator<Member> {
  const record = (at: number, length: number, signature: string) => {
    if (at < 0 || at + length > zip.length || zip.toString("latin1", at, at + 4) !== signature) throw damaged();
    return zip.subarray(at);
  };
  const end = record(zip.lastIndexOf("PK\x05\x06"), 22, "PK\x05\x06");
  const inZip64 = (...fields: number[]) => {
    if (fields.includes(0xffffffff)) throw invalid("The zip is in the Zip64 format, which Drover does not read.");
  };
  let at = end.readUInt32LE(16);
  inZip64(at);
  for (let left = end.readUInt16LE(10); left > 0; left--) {
    const listed = record(at, 46, "PK\x01\x02");
    const [packedSize, size, localAt] = [listed.readUInt32LE(20), listed.readUInt32LE(24), listed.readUInt32LE(42)];
    inZip64(packedSize, size, localAt);
    const nameEnd = 46 + listed.readUInt16LE(28);
    // Windows PowerShell writes backslashes.
    const path = listed.toString("utf8", 46, nameEnd).replaceAll("\\", "/");
    if (/^[a-z]:\//i.test(path)) throw refusal(path, "has an absolute path");
    if (path.includes("\ufffd")) throw refusal(path, "has a name that is not UTF-8");
    if (listed.readUInt16LE(8) & 1) throw refusal(path, "is encrypted");
    const local = record(localAt, 30, "PK\x03\x04");
    const packed = local.subarray(30 + local.readUInt16LE(26) + local.readUInt16LE(28)).subarray(0, packedSize);
    const [method, checksum, mode] = [listed.readUInt16LE(10), listed.readUInt32LE(16), listed.readUInt16LE(40)];
    yield { path, mode, size, method, checksum, packed };
    at += nameEnd + listed.readUInt16LE(30) + listed.readUInt16LE(32);
  }
}

const [stored, deflated] = [0, 8];

/** Never makes more than the stated size, which is what the limit was held against. */
async function unpack({ path, size, method, checksum, packed }: Member): Promise<Buffer> {
  if (method !== stored && method !== deflated) throw refusal(path, "is compressed by another method than deflate");
  const content =
    method === stored
      ? packed
      : await promisify(inflateRaw)(packed, { maxOutputLength: size || 1 }).catch((error: unknown) => {
          throw refusal(path, codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? "is larger than it says" : "is damaged");
        });
  if (content.length !== size || crc32(content) !== checksum) throw refusal(path, "is damaged");
  return content;
}

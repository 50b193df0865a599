import { MIMEType } from "node:util";
import { imageSize } from "image-size";
import type { ResultBlock } from "../protocol/content.ts";
import { limits } from "../protocol/limits.ts";

/** Turns bytes from outside into what a model can be shown. */

const signatures = [
  ["image/png", /^\x89PNG/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a/],
  ["image/webp", /^RIFF.{4}WEBP/s],
  ["application/pdf", /^%PDF-/],
] as const;

/**
 * An image or a PDF as a block, or a line on why it is left out. Undefined for anything else. The content decides,
 * because providers reject a file whose stated type is not its real one.
 */
export function mediaBlock(bytes: Buffer): ResultBlock | undefined {
  const start = bytes.toString("latin1", 0, 12);
  const [media_type] = signatures.find(([, signature]) => signature.test(start)) ?? [];
  if (!media_type) return undefined;
  const data = bytes.toString("base64");
  if (media_type === "application/pdf") return { type: "document", source: { type: "base64", media_type, data } };
  const problem = imageProblem(bytes);
  return problem
    ? { type: "text", text: `[An image is left out: ${problem}.]` }
    : { type: "image", source: { type: "base64", media_type, data } };
}

function imageProblem(bytes: Buffer): string | undefined {
  if (bytes.length > limits.imageBytesMax) return `it has over ${limits.imageBytesMax} bytes`;
  try {
    const { width, height } = imageSize(bytes);
    if (Math.min(width, height) < 1) return "it is empty";
    return Math.max(width, height) > limits.imageSidePixelsMax ? `it is ${width}×${height} pixels` : undefined;
  } catch {
    return "it is damaged";
  }
}

export function typeOf(contentType: string | null | undefined): { essence: string; charset?: string } {
  try {
    const { essence, params } = new MIMEType(contentType ?? "");
    return { essence, charset: params.get("charset") ?? undefined };
  } catch {
    return { essence: "unknown type" };
  }
}

const byteOrderMarks = { efbb: "utf-8", fffe: "utf-16le", feff: "utf-16be" } as Record<string, string | undefined>;

/** Undefined for bytes that are no text. A byte order mark outranks the stated charset, and an unknown one is UTF-8. */
export function decodeText(bytes: Buffer, charset = "utf-8"): string | undefined {
  const text = decoderFor(byteOrderMarks[bytes.toString("hex", 0, 2)] ?? charset).decode(bytes);
  return text.includes("\0") ? undefined : text;
}

function decoderFor(charset: string) {
  try {
    return new TextDecoder(charset);
  } catch {
    return new TextDecoder();
  }
}

/** Any file as a block: media, text, or a line that says what it was. */
export function blockOf(bytes: Buffer, contentType: string | null | undefined): ResultBlock {
  const { essence, charset } = typeOf(contentType);
  const asText = () => (/^(audio|video)\//.test(essence) ? undefined : decodeText(bytes, charset));
  return (
    mediaBlock(bytes) ?? {
      type: "text",
      text: asText() ?? `[${bytes.length} bytes of ${essence} are left out, as a model cannot read them.]`,
    }
  );
}

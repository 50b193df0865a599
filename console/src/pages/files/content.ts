/** What a file is, by its bytes and never by its name. */
export type Content = Readonly<{ type: "text"; text: string } | { type: "image"; image: Blob } | { type: "binary" }>;

/** Only formats that hold no script. SVG and HTML are text. */
const signatures = {
  "image/png": /^89504e470d0a1a0a/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^47494638(37|39)61/,
  "image/webp": /^52494646.{8}57454250/,
};

const byteOrderMarks: Record<string, string> = { fffe: "utf-16le", feff: "utf-16be" };

export function contentOf(bytes: Uint8Array<ArrayBuffer>): Content {
  const start = Array.from(bytes.subarray(0, 12), (byte) => byte.toString(16).padStart(2, "0")).join("");
  const [type] = Object.entries(signatures).find(([, signature]) => signature.test(start)) ?? [];
  if (type) return { type: "image", image: new Blob([bytes], { type }) };
  const text = decode(bytes, byteOrderMarks[start.slice(0, 4)] ?? "utf-8");
  return text.includes("\0") ? { type: "binary" } : { type: "text", text };
}

/** What is not Unicode is most often a spreadsheet's export on Windows. */
function decode(bytes: Uint8Array, encoding: string): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

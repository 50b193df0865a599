export class TooLarge extends Error {
  constructor(bytesMax: number) {
    super(`the reply ran past ${bytesMax} bytes`);
  }
}

/** A reply's body, unless it runs past `bytesMax`. The count is of what it unpacks to. */
export async function readBounded(response: Response, bytesMax: number): Promise<Buffer> {
  const { bytes, isCut } = await readStart(response, bytesMax);
  if (isCut) throw new TooLarge(bytesMax);
  return bytes;
}

/** The first `bytesMax` bytes of a reply's body. The rest is not downloaded. */
export async function readStart({ body }: Response, bytesMax: number): Promise<{ bytes: Buffer; isCut: boolean }> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > bytesMax) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(length, bytesMax)), isCut: length > bytesMax };
}

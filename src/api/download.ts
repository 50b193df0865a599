/** An empty chunk would end the reply. */
export function streamOf(chunks: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> {
  async function* filled() {
    for await (const chunk of chunks) if (chunk.length > 0) yield chunk;
  }
  return ReadableStream.from(filled());
}

/** Bytes that a user or an agent made. No browser is to run them, and their name stays text in its header. */
export function download(content: Buffer | ReadableStream<Uint8Array>, filename: string, mimeType: string): Response {
  const encoded = encodeURIComponent(filename).replace(/['()*]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
  return new Response(content, {
    headers: {
      "content-type": mimeType,
      "content-disposition": `attachment; filename*=UTF-8''${encoded}`,
      "content-security-policy": "sandbox",
      "x-content-type-options": "nosniff",
    },
  });
}

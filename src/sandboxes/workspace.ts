import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Layers } from "../protocol/tree.ts";
import { type Mark, marksFrom } from "../protocol/trust.ts";
import { transfer } from "./placement.ts";
import type { Sandboxes } from "./sandboxes.ts";

/**
 * Unpacks a tar archive into a sandbox's workspace. Nothing is unpacked unless all of it arrives. Returns its size, its
 * marks, and the checkpoint that holds the result: no layers if none is kept.
 */
export async function importWorkspace(
  sandboxes: Sandboxes,
  sandbox: SandboxRef,
  archive: AsyncIterable<Uint8Array>,
  trusted?: readonly string[],
): Promise<{ bytes: number; layers: Layers; marks: readonly Mark[] }> {
  const marks = marksFrom("file", "workspace", trusted);
  let bytes = 0;
  async function* counted() {
    for await (const chunk of archive) {
      bytes += chunk.length;
      yield chunk;
    }
  }
  const id = await transfer(sandboxes.hand, counted());
  await sandboxes.using(sandbox, () => sandboxes.hand.request({ method: "import", sandbox, transfer: id, marks }));
  const { captured, lower } = await sandboxes.checkpoint(sandbox, [id]);
  const own = captured[id];
  return { bytes, marks, layers: own && "tree" in own ? { ...lower, own: own.tree } : {} };
}

/** A sandbox's workspace as it is now, as a tar archive. */
export async function* exportWorkspace(sandboxes: Sandboxes, sandbox: SandboxRef): AsyncGenerator<Buffer> {
  const id = newId("xfer");
  for (let chunk = 0; chunk * limits.archiveChunkBytes <= limits.archiveBytesMax; chunk++) {
    const ask = () => sandboxes.hand.request({ method: "export", sandbox, transfer: id, chunk });
    const { data } = await (chunk === 0 ? sandboxes.using(sandbox, ask) : ask());
    if (data === null) return;
    yield Buffer.from(data, "base64");
  }
}

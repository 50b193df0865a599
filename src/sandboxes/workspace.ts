import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Layers } from "../protocol/tree.ts";
import { type Mark, marksFrom } from "../protocol/trust.ts";
import type { Site } from "./hands/placer.ts";
import type { Sandboxes } from "./sandboxes.ts";
import { transfer } from "./supply.ts";

type Bytes = Parameters<typeof transfer>[1];

/** `remove` lists paths that go first. Returns the id under which the result is captured. */
export async function unpackInto(
  sandboxes: Sandboxes,
  ref: SandboxRef,
  given: { archive: Bytes; remove?: Bytes; marks: readonly Mark[] },
): Promise<string> {
  const { hand: receiver } = await sandboxes.settle(ref);
  const remove = given.remove && (await transfer(receiver, given.remove));
  const id = await transfer(receiver, given.archive);
  await sandboxes.using(ref, async ({ hand, sandbox }) => {
    if (hand !== receiver) throw new Error("the sandbox went to another hand while its files were sent. Try again");
    return hand.request({ method: "import", sandbox, transfer: id, remove, marks: given.marks });
  });
  return id;
}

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
  const id = await unpackInto(sandboxes, sandbox, { archive: counted(), marks });
  const { captured, lower } = await sandboxes.checkpoint(sandbox, [id]);
  const own = captured[id];
  return { bytes, marks, layers: own && "tree" in own ? { ...lower, own: own.tree } : {} };
}

/** A sandbox's workspace as it is now, as a tar archive. */
export async function* exportWorkspace(sandboxes: Sandboxes, ref: SandboxRef): AsyncGenerator<Buffer> {
  const id = newId("xfer");
  let site: Site | undefined;
  for (let chunk = 0; chunk * limits.archiveChunkBytes <= limits.archiveBytesMax; chunk++) {
    const ask = (at: Site) => (site = at).hand.request({ method: "export", sandbox: at.sandbox, transfer: id, chunk });
    const { data } = await (site ? ask(site) : sandboxes.using(ref, ask));
    if (data === null) return;
    yield Buffer.from(data, "base64");
  }
}

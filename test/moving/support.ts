import { buffer } from "node:stream/consumers";
import { openBundle } from "../../src/blobs/bundle/read.ts";
import { writeBundle } from "../../src/blobs/bundle/write.ts";
import type { Rig } from "../support/rig.ts";

export type Files = Map<string, Buffer>;

export async function filesOf(bundle: Buffer): Promise<Files> {
  const files: Files = new Map();
  await using opened = await openBundle([bundle]);
  for await (const file of opened.files)
    if ("content" in file) files.set(file.path, await buffer(file.content as never));
  return files;
}

/** With lists of digests that are true of these files, as one who lies would make them. */
export function bundleOf(files: Files, kind: string): Promise<Buffer> {
  const all = [...files].map(([path, bytes]) => ({ path, size: bytes.length, content: [bytes] }));
  return buffer(writeBundle({ kind, created_at: new Date().toISOString() }, all));
}

/** All that a refusal must leave as it was. */
export async function holdingsOf(rig: Rig) {
  const ids = async (path: string) =>
    (await rig.http("GET", `${path}?limit=100`)).body.data.map(({ id }: { id: string }) => id);
  return {
    blobs: await Promise.all(["trees", "sessions"].map((kind) => rig.server.stored.blobs(kind))),
    catalog: await Promise.all(["/v1/sessions", "/v1/agents", "/v1/environments", "/drover/v1/images"].map(ids)),
  };
}

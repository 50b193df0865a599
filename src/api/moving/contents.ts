import { z } from "zod";
import { digest } from "../../blobs/trees/foreign.ts";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import { innerPath } from "../../protocol/files.ts";
import { idPattern } from "../../protocol/ids.ts";
import { imageName } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { layerNames, layers, treeRef } from "../../protocol/tree.ts";
import { marks } from "../../protocol/trust.ts";

/** What a bundle of the kind `session` holds, in this order. */

export const sessionKind = "session";
export const contentsPath = "session.json";
export const logFolder = "log/";
export const blobsFolder = "blobs/";
/** Each comes after the one that it builds on. */
export const segmentsFolder = "segments/";

export function parsed<T>(schema: z.ZodType<T>, value: unknown, name: string): T {
  const { data, error } = schema.safeParse(value);
  if (error) throw invalid(`The bundle's ${name} is not valid: ${describeProblem(error, "it")}.`);
  return data;
}

export const anyId = z.string().regex(idPattern, "must be an id");
export const idOf = (prefix: string) => anyId.startsWith(`${prefix}_`);
export const time = z.int().min(0).max(8.64e15);

/** Agents and environments are as the API shows them, and pass its own checks before they are used. */
const resource = (prefix: string) => z.looseObject({ id: idOf(prefix) });

/** All that is not in the log. */
export const contents = z.object({
  tenant: z.string(),
  session_id: idOf("sesn"),
  /** The hash of the log's last entry. */
  head: z.string(),
  agents: z.array(resource("agent")).max(2 * limits.rosterAgentsMax + 1),
  environments: z.array(resource("env")).max(limits.sandboxesPerSessionMax + 1),
  images: z
    .array(
      z.object({
        id: idOf("img"),
        name: imageName,
        format: z.enum(["rootfs", "oci", "docker"]),
        size_bytes: z.int().min(0),
        entries: z.int().min(0),
        tree: treeRef,
      }),
    )
    .max(limits.sandboxesPerSessionMax + 1),
  /** Each as it is now. */
  sandboxes: z.array(z.object({ id: idOf("sbx"), layers, marks })).max(limits.sandboxesPerSessionMax),
  checkpoints: z.array(
    treeRef.extend({
      sandbox_id: idOf("sbx"),
      position: z.int32().min(0),
      layer: z.enum(layerNames),
      expires_at: time.nullable(),
    }),
  ),
  files: z.array(
    z.object({
      id: idOf("file"),
      filename: z.string().max(limits.pathCharsMax),
      mime_type: z.string().regex(/^[ -~]{1,255}$/, "must be a media type"),
      created_at: time,
      output_path: innerPath.nullable(),
      digest,
    }),
  ),
});

export type Contents = z.infer<typeof contents>;

import { z } from "zod";

/** A name never looks like an id, so that one field can take either. */
export const imageName = z
  .string()
  .regex(/^[a-z0-9][a-z0-9._:-]{0,127}$/, "must be 1 to 128 lower-case letters, digits or . _ : -")
  .refine((name) => !name.startsWith("img_"), 'must not begin with "img_"');

/** The `export` lines of an image that came with variables of its own, for a sandbox's first command. */
export const imageEnvPath = "/etc/drover/env";

/** A base for sandboxes. It never changes, and it holds its files as the layer `image`. */
export interface Image {
  type: "image";
  id: string;
  name: string;
  /** What it was imported from. */
  format: "rootfs" | "oci" | "docker";
  /** Of its files, unpacked. */
  size_bytes: number;
  entries: number;
  created_at: string;
  archived_at: null;
}

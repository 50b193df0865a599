import { z } from "zod";
import { limits } from "./limits.ts";

/** A volume is a folder of a bucket that the operator has named, and that an environment can mount. */

export const volumeName = z.string().regex(/^[a-z][a-z0-9-]{0,31}$/, "must be 1 to 32 lower-case letters, digits or -");
export const volumeAccess = z.enum(["read_only", "read_write"]);

export const volumeRegion = z.string().regex(/^[\w-]{1,64}$/, "must be a region, such as eu-west-1");

const mountPath = z
  .string()
  .max(128)
  .regex(/^\/mnt(\/[a-z0-9-]+){1,2}$/, "must be /mnt/NAME or /mnt/NAME/NAME, in lower-case letters, digits or -")
  .refine((path) => !/^\/mnt\/(session|memory)(\/|$)/.test(path), "must lie outside /mnt/session and /mnt/memory");

/** Nothing that a program between us and the bucket could read as another folder. */
const volumeFolder = z
  .string()
  .max(512)
  .regex(/^[\p{L}\p{M}\p{N}_ .,=+@()!'/-]+$/u, "may hold only letters, digits, spaces and _.,=+@()!'/-")
  .refine(
    (path) => path.split("/").every((part) => !/^(\.*|\s.*|.*\s)$/.test(part.normalize("NFKC"))),
    "must be names joined by /, none of them empty, . or ..",
  );

const volumeMount = z.strictObject({
  name: volumeName,
  mount_path: mountPath.optional(),
  folder: volumeFolder.optional(),
  access: volumeAccess.optional(),
});

export type VolumeMount = z.infer<typeof volumeMount>;

export const mountPathOf = ({ name, mount_path }: VolumeMount) => mount_path ?? `/mnt/volumes/${name}`;
export const isWritable = ({ access }: Pick<VolumeMount, "access">) => access === "read_write";

export const volumeMounts = z
  .array(volumeMount)
  .max(limits.volumesPerSandboxMax)
  .refine((mounts) => {
    const paths = mounts.map((mount) => `${mountPathOf(mount)}/`);
    return paths.every((path) => paths.filter((other) => other.startsWith(path)).length === 1);
  }, "must each have a mount_path of its own, and none inside another");

/** What a hand is given to show a volume. It keeps this in memory only. */
export const volumeLoan = z.object({
  path: mountPath,
  writable: z.boolean(),
  /** The bucket and a folder of it, with a slash at the end. */
  root: z.string().regex(/^[a-z0-9].*\/$/),
  endpoint: z.string().optional(),
  region: volumeRegion,
  /** None for a public bucket. */
  keys: z.object({ id: z.string(), secret: z.string(), token: z.string().optional() }).optional(),
});

export type VolumeLoan = z.infer<typeof volumeLoan>;

export interface Volume {
  readonly type: "volume";
  readonly name: string;
  readonly description: string | null;
  /** The most that an environment may ask for. */
  readonly access: z.infer<typeof volumeAccess>;
}

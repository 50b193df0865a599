import { join } from "node:path";
import { z } from "zod";

/** Where things lie in a data folder. A backup has the first two, under the same names. */
export const names = {
  database: "drover.sqlite",
  blobs: "blobs",
  /** Exists while a backup is being taken, and gets the blobs that the server removes meanwhile. */
  spared: "spared",
  /** The backups that Drover keeps itself. */
  kept: "backups",
  /** Held by whoever is taking a backup, or needs there to be none under way. */
  lock: "backup.lock",
  /** Where a restore unpacks. */
  restoring: "restoring",
} as const;

export type Layout = Readonly<Record<keyof typeof names, string>>;

export function layoutOf(dataFolder: string): Layout {
  return Object.fromEntries(Object.entries(names).map(([what, name]) => [what, join(dataFolder, name)])) as Layout;
}

export const backupManifest = z.object({
  kind: z.literal("backup"),
  created_at: z.iso.datetime(),
  /** The number of the database's last migration. */
  schema: z.int().min(1),
  /** Null if the server never got as far as making one. */
  master_key_id: z
    .string()
    .regex(/^mk_[0-9a-f]+$/)
    .nullable(),
});

export type BackupManifest = z.infer<typeof backupManifest>;

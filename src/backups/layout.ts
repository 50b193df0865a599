import { join } from "node:path";
import { z } from "zod";
import { OperatorError } from "../protocol/errors.ts";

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

/** A node's data folder holds none of its cluster's data, so a backup of it would only seem to be one. */
export function refuseCluster(command: "backup" | "restore", env: NodeJS.ProcessEnv): void {
  const variable = ["DROVER_DATABASE_URL", "DROVER_BLOB_URL"].find((name) => env[name]);
  if (!variable) return;
  throw new OperatorError(
    `${variable} is set, and \`drover ${command}\` is for one machine's data folder. ` +
      "For a cluster, use PostgreSQL's and the bucket's own tools, as docs/backup.md shows. For a data folder, unset it.",
  );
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

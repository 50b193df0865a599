import { fileURLToPath } from "node:url";
import { layoutOf } from "../backups/layout.ts";
import type { Blobs } from "../blobs/blobs.ts";
import { folderBlobs } from "../blobs/folder.ts";
import { OperatorError } from "../protocol/errors.ts";
import type { Setting } from "./setting.ts";

export async function openBlobs({ dataFolder, cluster }: Setting): Promise<Blobs> {
  const { blobs, spared } = layoutOf(dataFolder);
  if (!cluster) return folderBlobs(blobs, spared);
  if (cluster.blobUrl.startsWith("file://")) return folderBlobs(fileURLToPath(cluster.blobUrl));
  throw new OperatorError("DROVER_BLOB_URL must begin with file://.");
}

import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { layoutOf } from "../backups/layout.ts";
import type { BlobFolder, Blobs } from "../blobs/blobs.ts";
import { folderBlobs } from "../blobs/folder.ts";
import { parseS3Url } from "../blobs/s3/address.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Setting } from "./setting.ts";

export async function openBlobs({ dataFolder, cluster, env }: Setting): Promise<Blobs> {
  const { blobs, spared } = layoutOf(dataFolder);
  return cluster ? openSharedBlobs(cluster.blobUrl, env) : folderBlobs(blobs, spared);
}

/** A cluster's blobs, once they have been seen to work. */
export async function openSharedBlobs(url: string, env: NodeJS.ProcessEnv): Promise<Blobs> {
  const address = parseS3Url(url);
  const blobs = address ? (await import("../blobs/s3/blobs.ts")).s3Blobs(address, env) : folderBlobs(sharedFolder(url));
  try {
    // No tenant has this name.
    const folder: BlobFolder = [".probes", "files", randomUUID()];
    // This lists first, as some servers would make a misspelt bucket for a write.
    await blobs.removeFolder(folder);
    await blobs.get(folder, await blobs.put(folder, Buffer.from("probe")));
    await blobs.removeFolder(folder);
  } catch (error) {
    throw new OperatorError(`DROVER_BLOB_URL: ${messageOf(error)}`, { cause: error });
  }
  return blobs;
}

function sharedFolder(url: string): string {
  if (!/^file:\/\/\/[^?#]+$/.test(url))
    throw new OperatorError("DROVER_BLOB_URL must look like s3://BUCKET, s3://BUCKET/PREFIX or file:///FOLDER.");
  const folder = fileURLToPath(url);
  // To make it would hide that a shared file system is not mounted here.
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new OperatorError(`DROVER_BLOB_URL: there is no folder ${folder}. Make it, or mount it on this machine.`);
  return folder;
}

import { ApiError } from "../../protocol/errors.ts";
import type { StoredFile } from "../../store/files.ts";
import type { Reader } from "../../store/store.ts";
import { requireFile } from "../lookup.ts";

/** A file whose content is needed. */
export async function requireDownloadable(reader: Reader, tenant: string, id: string): Promise<StoredFile> {
  const file = await requireFile(reader, tenant, id);
  if (!file.metadata.downloadable)
    throw new ApiError(404, `File ${id} expired at ${file.metadata.expires_at}.`, { reason: "file_not_found" });
  return file;
}

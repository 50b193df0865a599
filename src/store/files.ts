import type { BlobFolder } from "../blobs/blobs.ts";
import type { FileMetadata } from "../protocol/files.ts";
import { idPattern, newId, type SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { timestamp } from "../protocol/time.ts";
import { blobFolderOf } from "./log.ts";
import { byAge, type Listing } from "./paging.ts";
import { type StagedFolder, stageFolder } from "./staged-folders.ts";
import type { Reader, Store, Transaction } from "./store.ts";

export interface StoredFile {
  readonly tenant: string;
  readonly metadata: FileMetadata;
  readonly digest: string;
}

export interface NewFile extends Pick<FileMetadata, "filename" | "mime_type"> {
  readonly tenant: string;
  readonly content: Buffer;
  readonly now: number;
}

/** A session's files lie among its own blobs, and go with it. An upload has a folder to itself. */
function folderOf(tenant: string, { id, scope }: FileMetadata): BlobFolder {
  return scope ? blobFolderOf({ tenant, id: scope.id }) : [tenant, "files", id];
}

function describe(file: NewFile, sessionId: string | null, expiresAt?: number): FileMetadata {
  return {
    type: "file",
    id: newId("file"),
    filename: file.filename,
    mime_type: file.mime_type,
    size_bytes: file.content.length,
    downloadable: true,
    scope: sessionId ? { type: "session", id: sessionId } : null,
    created_at: timestamp(file.now),
    expires_at: expiresAt === undefined ? null : timestamp(expiresAt),
  };
}

/** Makes the content of a session's file durable. The file exists once `insertFile` has committed. */
export async function writeContent({ blobs }: Reader, file: NewFile & { sessionId: string }): Promise<StoredFile> {
  const { tenant, content } = file;
  const metadata = describe(file, file.sessionId);
  return { tenant, metadata, digest: await blobs.put(folderOf(tenant, metadata), content) };
}

export interface Upload {
  readonly file: StoredFile;
  readonly staged: StagedFolder;
}

/** Like `writeContent`, for a file that belongs to no session. */
export async function writeUpload(store: Store, file: NewFile, expiresAt?: number): Promise<Upload> {
  const { tenant, content } = file;
  const metadata = describe(file, null, expiresAt);
  const folder = folderOf(tenant, metadata);
  const staged = await stageFolder(store, folder);
  return { file: { tenant, metadata, digest: await store.blobs.put(folder, content) }, staged };
}

/** Like `writeContent`, for a session's own copy of a file. It does not expire. */
export async function copyContent(
  { blobs }: Reader,
  original: StoredFile,
  sessionId: string,
  now: number,
): Promise<StoredFile> {
  const { tenant, digest } = original;
  const metadata: FileMetadata = {
    ...original.metadata,
    id: newId("file"),
    scope: { type: "session", id: sessionId },
    created_at: timestamp(now),
    expires_at: null,
  };
  await blobs.copy(folderOf(tenant, original.metadata), folderOf(tenant, metadata), digest);
  return { tenant, metadata, digest };
}

async function removeContent({ blobs }: Reader, { tenant, metadata }: Omit<StoredFile, "digest">): Promise<void> {
  if (!metadata.scope) await blobs.removeFolder(folderOf(tenant, metadata));
}

export function readContent({ blobs }: Reader, { tenant, metadata, digest }: StoredFile): Promise<Buffer> {
  return blobs.get(folderOf(tenant, metadata), digest);
}

export async function insertFile(
  { db }: Transaction,
  { tenant, metadata, digest }: StoredFile,
  output_path: string | null = null,
): Promise<void> {
  const { id, scope, created_at, expires_at } = metadata;
  const row = { tenant, id, session_id: scope?.id ?? null, output_path, created_at: Date.parse(created_at), digest };
  await db
    .insertInto("files")
    .values({ ...row, expires_at: expires_at ? Date.parse(expires_at) : null, body: JSON.stringify(metadata) })
    .execute();
}

/** Makes a file what the session has at that path of its outputs, or with null nothing. The same content keeps its id. */
export async function setOutput(
  tx: Transaction,
  { tenant, id }: SessionRef,
  path: string,
  file: StoredFile | null,
): Promise<void> {
  const atPath = { tenant, session_id: id, output_path: path };
  const present = await tx.db
    .selectFrom("files")
    .select("digest")
    .where((row) => row.and(atPath))
    .executeTakeFirst();
  if (present?.digest === file?.digest) return;
  await tx.db
    .deleteFrom("files")
    .where((row) => row.and(atPath))
    .execute();
  if (file) await insertFile(tx, file, path);
}

/** A file expires on time, whenever its content is removed. */
function metadataOf(body: string): FileMetadata {
  const metadata = JSON.parse(body) as FileMetadata;
  return { ...metadata, downloadable: !metadata.expires_at || Date.parse(metadata.expires_at) > Date.now() };
}

export async function findFile({ db }: Reader, tenant: string, id: string): Promise<StoredFile | undefined> {
  if (!idPattern.test(id)) return undefined;
  const row = await db
    .selectFrom("files")
    .select(["digest", "body"])
    .where("tenant", "=", tenant)
    .where("id", "=", id)
    .executeTakeFirst();
  return row && { tenant, metadata: metadataOf(row.body), digest: row.digest };
}

/** A session's copies of uploads, and its outputs. */
export function fileRowsOf({ db }: Reader, { tenant, id }: SessionRef) {
  return db
    .selectFrom("files")
    .selectAll()
    .where((row) => row.and({ tenant, session_id: id }))
    .execute();
}

export async function listFiles(
  { db }: Reader,
  tenant: string,
  filter: { sessionId?: string; ids?: string[]; agentIds?: readonly string[] },
  listing: Listing,
): Promise<FileMetadata[]> {
  let query = db.selectFrom("files").select("body").where("tenant", "=", tenant);
  if (filter.sessionId) query = query.where("session_id", "=", filter.sessionId);
  if (filter.ids) query = query.where("id", "in", filter.ids);
  if (filter.agentIds) {
    const sessions = db.selectFrom("sessions").select("id").where("tenant", "=", tenant);
    const theirs = sessions.where("agent_id", "in", filter.agentIds);
    query = query.where((row) => row.or([row("session_id", "is", null), row("session_id", "in", theirs)]));
  }
  const rows = await byAge(query, { ...listing, includeArchived: true }).execute();
  return rows.map((row) => metadataOf(row.body));
}

/** The content goes first, so that a crash leaves a file to delete again, and not content that nothing names. */
export async function deleteFile(tx: Transaction, file: StoredFile): Promise<void> {
  await removeContent(tx, file);
  await tx.db.deleteFrom("files").where("tenant", "=", file.tenant).where("id", "=", file.metadata.id).execute();
}

/** Removes the content of a batch of expired files, which stay listed. Returns whether there may be more. */
export async function collectExpiredFiles(store: Store, now: number): Promise<boolean> {
  const expired = await store.db
    .selectFrom("files")
    .select(["tenant", "id", "body"])
    .where("expires_at", "<=", now)
    .limit(limits.logBatchEntries)
    .execute();
  const collect = async ({ tenant, id, body }: (typeof expired)[number]) => {
    await removeContent(store, { tenant, metadata: metadataOf(body) });
    await store.transaction(({ db }) =>
      db
        .updateTable("files")
        .set({ expires_at: null })
        .where((row) => row.and({ tenant, id }))
        .execute(),
    );
  };
  await Promise.all(expired.map(collect));
  return expired.length === limits.logBatchEntries;
}

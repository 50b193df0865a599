import { z } from "zod";
import { limits } from "./limits.ts";

export const uploadsPath = "/mnt/session/uploads";
export const outputsPath = "/mnt/session/outputs";

/** One file of a multipart body. */
export const formFile = z.object(
  { name: z.string(), type: z.string(), content: z.instanceof(Buffer) },
  "must be a file",
);

export type FormFile = z.infer<typeof formFile>;

/** A path below some folder, which cannot lead out of it. Its bound is in bytes, as that of a row of an index is. */
export const innerPath = z
  .string()
  .refine(
    (path) => Buffer.byteLength(path) <= limits.innerPathBytesMax,
    `must be at most ${limits.innerPathBytesMax} bytes`,
  )
  .regex(/^[^\p{Cc}\\]*$/u, "must hold no control character or backslash")
  .refine(
    (path) => path.split("/").every((name) => !/^\.{0,2}$/.test(name) && Buffer.byteLength(name) <= 255),
    'must be relative, with no part that is empty, ".", ".." or over 255 bytes',
  );

/** Whether two paths cannot both be files. */
export function overlap(a: string, b: string): boolean {
  return `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`);
}

const lifetime = z
  .int()
  .min(limits.fileLifeMsMin / 1000)
  .max(limits.fileLifeMsMax / 1000);

export const fileUpload = z.strictObject({
  file: formFile,
  expires_in_seconds: z.coerce.number().pipe(lifetime).optional(),
});

export const fileResourceParams = z.strictObject({
  type: z.literal("file"),
  file_id: z.string(),
  // However it is written, it is placed under the uploads folder.
  mount_path: z
    .string()
    .transform((path) => path.replace(new RegExp(`^${uploadsPath}/|^/`), ""))
    .pipe(innerPath)
    .nullish(),
});

export type FileResourceParams = z.infer<typeof fileResourceParams>;

export interface FileMetadata {
  type: "file";
  id: string;
  filename: string;
  mime_type: string;
  size_bytes: number;
  downloadable: boolean;
  scope: { type: "session"; id: string } | null;
  created_at: string;
  expires_at: string | null;
}

export interface FileResource {
  type: "file";
  id: string;
  file_id: string;
  mount_path: string;
  created_at: string;
  updated_at: string;
}

/** A resource as a session's settings hold it. One that was removed stays, so that its sandbox can be told. */
export interface MountedFile {
  readonly resource: FileResource;
  /** Of its content, among the session's blobs. */
  readonly digest: string;
  /** The id of the file that it is a copy of. */
  readonly copied_from?: string;
  readonly removed?: true;
}

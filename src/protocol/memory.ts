import { z } from "zod";
import * as field from "./fields.ts";
import type { Mark } from "./trust.ts";

/** The bounds on memory stores. docs/memory.md explains each. */
export const memoryLimits = {
  memoriesPerStoreMax: 2000,
  contentBytesMax: 102_400,
  pathBytesMax: 1024,
  pathSegmentsMax: 20,
  fullPageSizeMax: 20,
} as const;

const bytesUpTo = (max: number) =>
  z.string().refine((text) => Buffer.byteLength(text) <= max, `must be at most ${max} bytes`);
const segmentsOf = (path: string) => path.split("/").slice(1);

const memoryContent = bytesUpTo(memoryLimits.contentBytesMax);

const memoryPath = bytesUpTo(memoryLimits.pathBytesMax)
  .startsWith("/", 'must start with "/"')
  .refine(
    (path) => segmentsOf(path).length <= memoryLimits.pathSegmentsMax,
    `must have at most ${memoryLimits.pathSegmentsMax} segments`,
  )
  .refine(
    (path) => segmentsOf(path).every((segment) => !/^\.{0,2}$/.test(segment)),
    'must have no segment that is empty, "." or ".."',
  )
  .regex(/^[^\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]*$/u, "must hold no control, format or line separator character")
  .refine((path) => path === path.normalize(), "must be in Unicode Normalization Form C");

export const sha256 = z.string().regex(/^[0-9a-f]{64}$/, "must be 64 lowercase hexadecimal characters");
export const memoryView = z.enum(["basic", "full"]);
export const memoryOperation = z.enum(["created", "modified", "deleted"]);

const storeName = z
  .string()
  .max(255)
  .regex(/\S/, "must not be blank")
  .regex(/^\P{Cc}*$/u, "must hold no control character");
const storeDescription = z.string().max(1024).nullish();

export const memoryStoreCreate = z.strictObject({
  name: storeName,
  description: storeDescription,
  metadata: field.metadata.optional(),
  drover: z.strictObject({ end_user: field.endUser.optional() }).optional(),
});

export const memoryStoreUpdate = z.strictObject({
  name: storeName.nullish(),
  description: storeDescription,
  metadata: field.metadataPatch,
  drover: z.strictObject({ end_user: z.never("cannot change once a store exists").optional() }).optional(),
});

export const memoryCreate = z.strictObject({ path: memoryPath, content: memoryContent });

export const memoryUpdate = z.strictObject({
  path: memoryPath.nullish(),
  content: memoryContent.nullish(),
  precondition: z.strictObject({ type: z.literal("content_sha256"), content_sha256: sha256 }).nullish(),
});

export type MemoryStoreCreate = z.infer<typeof memoryStoreCreate>;
export type MemoryView = z.infer<typeof memoryView>;
export type MemoryOperation = z.infer<typeof memoryOperation>;

export interface MemoryStore {
  type: "memory_store";
  id: string;
  name: string;
  description: string;
  metadata: field.Metadata;
  drover: { end_user: string | null };
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

export interface Memory {
  type: "memory";
  id: string;
  memory_store_id: string;
  memory_version_id: string;
  path: string;
  /** Null in the basic view. */
  content: string | null;
  content_sha256: string;
  content_size_bytes: number;
  created_at: string;
  updated_at: string;
}

/** Stands in a listing for the memories below a folder. */
export interface MemoryPrefix {
  type: "memory_prefix";
  path: string;
}

export type MemoryActor = { type: "api_actor"; api_key_id: string } | { type: "session_actor"; session_id: string };

export interface MemoryVersion {
  type: "memory_version";
  drover: { marks: Mark[] };
  id: string;
  memory_id: string;
  memory_store_id: string;
  operation: MemoryOperation;
  path: string | null;
  content: string | null;
  content_sha256: string | null;
  content_size_bytes: number | null;
  created_at: string;
  created_by: MemoryActor;
  redacted_at: string | null;
  /** The SDKs' type has no null, so it is left out until there is one. */
  redacted_by?: MemoryActor;
}

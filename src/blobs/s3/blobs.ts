import {
  CopyObjectCommand,
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import PQueue from "p-queue";
import { limits } from "../../protocol/limits.ts";
import { type BlobFolder, type Blobs, digestOf } from "../blobs.ts";
import type { S3Address } from "./address.ts";
import { S3Connection } from "./connection.ts";

/** A blob's key is its path in a folder store. Blobs are far below the 5 GB that S3 puts or copies in one request. */
export function s3Blobs(address: S3Address, env: NodeJS.ProcessEnv): Blobs {
  const s3 = new S3Connection(address, env);
  const Bucket = address.bucket;
  const keyOf = (folder: BlobFolder, digest = "") => `${address.prefix}${folder.join("/")}/${digest}`;

  async function read(Key: string, Range?: string): Promise<Buffer> {
    const bytes = await s3.send(async (client, options) => {
      const { Body } = await client.send(new GetObjectCommand({ Bucket, Key, Range }), options);
      return (await Body?.transformToByteArray()) ?? new Uint8Array();
    });
    return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  const blobs: Blobs = {
    async put(folder, Body) {
      const digest = digestOf(Body);
      const command = new PutObjectCommand({ Bucket, Key: keyOf(folder, digest), Body });
      await s3.send((client, options) => client.send(command, options));
      return digest;
    },
    async get(folder, digest, range) {
      const key = keyOf(folder, digest);
      // HTTP has no empty range.
      const header = range && `bytes=${range.from}-${range.from + Math.max(range.length, 1) - 1}`;
      try {
        return (await read(key, header)).subarray(0, range?.length);
      } catch (error) {
        if (isNamed(error, "InvalidRange")) return Buffer.alloc(0);
        throw asMissing(error, key);
      }
    },
    async copy(from, to, digest) {
      const [source, Key] = [keyOf(from, digest), keyOf(to, digest)];
      const requireSource = async () => {
        await blobs.get(from, digest, { from: 0, length: 0 });
      };
      // S3 refuses to copy an object onto itself.
      if (source === Key) return requireSource();
      const CopySource = `${Bucket}/${source}`.split("/").map(encodeURIComponent).join("/");
      const command = new CopyObjectCommand({ Bucket, Key, CopySource });
      try {
        await s3.send((client, options) => client.send(command, options));
      } catch (error) {
        // Not every server calls a missing source by that name.
        if (!isNamed(error, "NoSuchKey")) await requireSource();
        throw asMissing(error, source);
      }
    },
    async removeFolder(folder) {
      // One request a key, which costs nothing and which every server knows. Most folders hold a few.
      const removals = new PQueue({ concurrency: limits.s3RemovalsAtOnceMax });
      const remove = (Key?: string) =>
        s3
          .send((client, options) => client.send(new DeleteObjectCommand({ Bucket, Key }), options))
          // Google's server says so of a key that has gone already, as after a try whose reply was lost.
          .catch((error: unknown) => isNamed(error, "NoSuchKey") || Promise.reject(error));
      let ContinuationToken: string | undefined;
      do {
        const command = new ListObjectsV2Command({ Bucket, Prefix: keyOf(folder), ContinuationToken });
        const { Contents = [], NextContinuationToken } = await s3.send((client, options) =>
          client.send(command, options),
        );
        await Promise.all(Contents.map(({ Key }) => removals.add(() => remove(Key)))).finally(() => removals.clear());
        ContinuationToken = NextContinuationToken;
      } while (ContinuationToken);
    },
  };
  return blobs;
}

function isNamed(error: unknown, name: string): boolean {
  return error instanceof Error && error.name === name;
}

function asMissing(error: unknown, key: string): unknown {
  if (!isNamed(error, "NoSuchKey")) return error;
  return Object.assign(new Error(`The blob ${key} is missing from its bucket.`), { code: "ENOENT" });
}

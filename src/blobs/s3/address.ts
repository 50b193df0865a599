/** A bucket, or a folder of one. */
export interface S3Address {
  readonly bucket: string;
  /** Empty, or ends with a slash, so that it never matches a sibling. */
  readonly prefix: string;
}

const pattern = /^s3:\/\/([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:\/[^/?#\p{Cc}]+)*)\/?$/u;

/** Nothing, unless it looks like `s3://BUCKET[/PREFIX]`. */
export function parseS3Url(url: string): S3Address | undefined {
  const [, bucket, path = ""] = pattern.exec(url) ?? [];
  const parts = path.split("/").slice(1);
  // S3 takes these literally, and much that stands before it does not.
  if (!bucket || parts.includes(".") || parts.includes("..")) return undefined;
  return { bucket, prefix: parts.map((part) => `${part}/`).join("") };
}

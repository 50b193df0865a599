import { z } from "zod";
import { parseS3Url } from "../blobs/s3/address.ts";
import { OperatorError } from "../protocol/errors.ts";
import { variable } from "../protocol/fields.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { volumeAccess, volumeName, volumeRegion } from "../protocol/volumes.ts";
import { type NamedVolume, tenantPlaceholder } from "../sandboxes/volumes.ts";

const volume = z
  .strictObject({
    url: z
      .string()
      .refine((url) => parseS3Url(url), "must look like s3://BUCKET or s3://BUCKET/PREFIX")
      // As part of a name, it could make one tenant's folder the beginning of another's.
      .refine(
        (url) => url.split("/").every((part) => part === tenantPlaceholder || !/[{}]/.test(part)),
        `may have no placeholder but ${tenantPlaceholder}, as the whole name of a folder`,
      ),
    description: z.string().max(1024).optional(),
    access: volumeAccess.default("read_only"),
    tenants: z.union([z.literal("all"), z.array(z.string().min(1)).min(1)]).optional(),
    endpoint: z
      .url({ protocol: /^https?$/ })
      .refine((url) => !url.includes("@"), "must hold no user or password")
      .optional(),
    region: volumeRegion.default("us-east-1"),
    access_key_id_env: variable.optional(),
    secret_access_key_env: variable.optional(),
    session_token_env: variable.optional(),
  })
  .refine(
    (given) => !given.access_key_id_env === !given.secret_access_key_env,
    "needs both access_key_id_env and secret_access_key_env, or neither for a public bucket",
  )
  .refine((given) => given.access_key_id_env ?? (given.access === "read_only" && !given.session_token_env), {
    path: ["access_key_id_env"],
    message: "is required with a session token, or for a volume that can be written",
  });

export const volumesKeys = { volumes: z.record(volumeName, volume).default({}) };

type Configured = z.infer<typeof volumesKeys.volumes>;

export function namedVolumes(volumes: Configured, env: NodeJS.ProcessEnv): NamedVolume[] {
  const blobs = parseS3Url(env.DROVER_BLOB_URL ?? "");
  return Object.entries(volumes).map(([name, { url, description, access, tenants, endpoint, region, ...given }]) => {
    const read = (key: keyof typeof given) => {
      const named = given[key];
      if (named && !env[named]) throw new OperatorError(`config: volumes.${name}.${key}: ${named} is not set`);
      return named && env[named];
    };
    const [id, secret, token] = [read("access_key_id_env"), read("secret_access_key_env"), read("session_token_env")];
    const { bucket = "", prefix = "" } = parseS3Url(url) ?? {};
    const [fixed = ""] = prefix.split(tenantPlaceholder);
    if (bucket === blobs?.bucket && (fixed.startsWith(blobs.prefix) || blobs.prefix.startsWith(fixed)))
      throw new OperatorError(`config: volumes.${name}.url: overlaps DROVER_BLOB_URL, which holds every tenant's data`);
    return {
      name,
      description: description ?? null,
      access,
      tenants: tenants ?? (fixed === prefix ? [defaultTenant] : "all"),
      root: `${bucket}/${prefix}`,
      endpoint,
      region,
      keys: id && secret ? { id, secret, token } : undefined,
    };
  });
}

export function volumeSecrets(volumes: Configured, env: NodeJS.ProcessEnv): string[] {
  return namedVolumes(volumes, env).flatMap(({ keys }) => (keys ? [keys.secret, keys.token ?? []].flat() : []));
}

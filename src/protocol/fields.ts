import { z } from "zod";
import { limits } from "./limits.ts";

/** Schemas for fields that several resources share. */

const notBuiltMessage = "is not supported by Drover yet";

/** A field of the hosted API that Drover lacks. Null and an empty list ask for nothing, so they pass. */
export const notBuilt = z
  .unknown()
  .refine((value) => value == null || (Array.isArray(value) && value.length === 0), notBuiltMessage)
  .optional();

/** A member of a tagged union that Drover lacks. It never parses, and adds nothing to the union's type. */
export function notBuiltType<const Type extends string>(type: Type) {
  return z.looseObject({ type: z.literal(type) }).transform((_, context): never => {
    context.addIssue({ code: "custom", path: ["type"], message: `"${type}" ${notBuiltMessage}` });
    return z.NEVER;
  });
}

export type Metadata = Record<string, string>;

export const metadataKey = z.string().min(1).max(limits.metadataKeyCharsMax);
export const metadataValue = z.string().max(limits.metadataValueCharsMax);

export const metadata = z
  .record(metadataKey, metadataValue)
  .refine(
    (pairs) => Object.keys(pairs).length <= limits.metadataPairsMax,
    `holds over ${limits.metadataPairsMax} pairs`,
  );

/** On update, metadata merges by key. A null value deletes its key, and null for the whole deletes them all. */
export const metadataPatch = z.record(metadataKey, metadataValue.nullable()).nullish();

export type MetadataPatch = z.infer<typeof metadataPatch>;

export const name = z.string().max(limits.nameCharsMax).regex(/\S/, "must not be blank");
export const description = z.string().max(limits.descriptionCharsMax).nullish();
/** The person whom something belongs to, in the tenant's own terms. */
export const endUser = z
  .string()
  .regex(/^[^\p{Cc}]{1,256}$/u, "must be 1 to 256 characters, with no control character");
export const modelName = z.string().min(1).max(256);
export const time = z.iso.datetime({ offset: true, error: "must be an RFC 3339 time" });
export const jsonObject = z.record(z.string(), z.unknown());
/** In the configuration, where a secret is given by the variable that holds it. */
export const variable = z.string().regex(/^[A-Za-z_]\w*$/, "must be the name of a variable, not the secret itself");
export const version = z.int32().min(1);

/** What is stored of fields that a request may clear with null. */
export type Present<Patch> = { [Key in keyof Patch]?: NonNullable<Patch[Key]> };

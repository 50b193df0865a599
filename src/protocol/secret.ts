import { z } from "zod";
import { limits } from "./limits.ts";

/** Fields that are written and never read back. No message here quotes a value. */

export const secret = z
  .string()
  .min(1)
  .max(limits.secretCharsMax)
  // The text gate has seen the body first, and what it leaves of a key would fail far from here.
  .refine((text) => !text.includes("[redacted]"), "is redacted text, or one of this server's own provider keys");

export const fitsHeader = (text: string) => /^[\x20-\x7e]*$/.test(text);

/** A secret that is sent in a header. */
export const token = secret.refine(
  (text) => fitsHeader(text) && text === text.trim(),
  "must be printable ASCII, with no line break and no space at either end",
);

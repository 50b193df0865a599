import { z } from "zod";
import { parseBoundedJson } from "../protocol/json.ts";

const refusal = z.object({ error: z.object({ message: z.string() }) });

/** What another server says in the body of an error reply, if that has our API's form. */
export function refusalIn(body: string): string | undefined {
  try {
    return refusal.parse(parseBoundedJson(body)).error.message;
  } catch {
    return undefined;
  }
}

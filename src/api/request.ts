import { z } from "zod";
import { ApiError, describeProblem, invalid, messageOf } from "../protocol/errors.ts";
import { parseBoundedJson } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";

const nothing = z.strictObject({});

export function check<T>(schema: z.ZodType<T> | undefined, value: unknown, whole: string): T | object {
  const { data, error } = (schema ?? nothing).safeParse(value);
  if (error) throw invalid(describeProblem(error, whole));
  return data;
}

/** The query as an object. `name[]` makes a list, and an empty value is how the SDKs spell null. */
export function readQuery(url: string): Record<string, string | string[]> {
  const parameters = new URL(url).searchParams;
  // The older SDKs add it to every call.
  parameters.delete("beta");
  const pairs = [...new Set(parameters.keys())].flatMap((key): [string, string | string[]][] => {
    const values = parameters.getAll(key).filter(Boolean);
    const [only, ...more] = values;
    if (only === undefined) return [];
    return key.endsWith("[]") ? [[key.slice(0, -2), values]] : [[key, more.length > 0 ? values : only]];
  });
  return Object.fromEntries(pairs);
}

/** The body as JSON. The SDKs send actions with no body at all, which counts as `{}`. */
export async function readJson(request: Request): Promise<unknown> {
  const tooLarge = () => new ApiError(413, `The request body is over the limit of ${limits.bodyBytesMax} bytes.`);
  if (Number(request.headers.get("content-length")) > limits.bodyBytesMax) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > limits.bodyBytesMax) throw tooLarge();
    chunks.push(chunk);
  }
  try {
    return bytes === 0 ? {} : parseBoundedJson(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)));
  } catch (error) {
    throw invalid(`The request body is not valid JSON: ${messageOf(error)}`);
  }
}

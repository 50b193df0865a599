import { MIMEType } from "node:util";
import { z } from "zod";
import { digestOf } from "../blobs/blobs.ts";
import { ApiError, describeProblem, invalid, messageOf } from "../protocol/errors.ts";
import { parseBoundedJson } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import type { TextGate } from "../protocol/text.ts";

const nothing = z.strictObject({});

/** Only the first problem is told, and a body can have half a million. */
const untilFirstProblem: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

export function check<T>(schema: z.ZodType<T> | undefined, value: unknown, whole: string): T | object {
  const { data, error } = (schema ?? nothing).safeParse(value, untilFirstProblem);
  if (error) throw invalid(describeProblem(error, whole));
  return data;
}

/** The query as an object. `name[]` makes a list, and an empty value is how the SDKs spell null. */
export function readQuery(url: string): Record<string, string | string[]> {
  const parameters = new URL(url).searchParams;
  // The older SDKs add it to every call.
  parameters.delete("beta");
  const pairs = [...new Set(parameters.keys())].flatMap((key): [string, string | string[]][] => {
    // An end user whose name is missing must not come to mean all of them.
    const values = parameters.getAll(key).filter((value) => value || key === "end_user");
    const [only, ...more] = values;
    if (only === undefined) return [];
    return key.endsWith("[]") ? [[key.slice(0, -2), values]] : [[key, more.length > 0 ? values : only]];
  });
  return Object.fromEntries(pairs);
}

async function readBytes(request: Request): Promise<Buffer> {
  const tooLarge = () => new ApiError(413, `The request body is over the limit of ${limits.bodyBytesMax} bytes.`);
  if (Number(request.headers.get("content-length")) > limits.bodyBytesMax) throw tooLarge();
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    bytes += chunk.length;
    if (bytes > limits.bodyBytesMax) throw tooLarge();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Its parts are counted first, because the parser cannot be stopped once it has begun. */
async function formOf(bytes: Buffer, type: string): Promise<FormData> {
  const noForm = () => Promise.reject(invalid("The request body is not a multipart form."));
  const { essence, params } = await Promise.try(() => new MIMEType(type)).catch(noForm);
  const boundary = params.get("boundary");
  if (essence !== "multipart/form-data" || !boundary) return noForm();
  // One of these follows each part.
  const delimiter = Buffer.from(`\r\n--${boundary}`);
  for (let parts = 0, at = -1; (at = bytes.indexOf(delimiter, at + 1)) >= 0; )
    if (++parts > limits.formPartsMax) throw new ApiError(413, `The form has over ${limits.formPartsMax} parts.`);
  return new Response(bytes, { headers: { "content-type": type } }).formData().catch(noForm);
}

/** A multipart body as an object. `name[]` makes a list. */
export async function readForm(request: Request, gate: TextGate): Promise<unknown> {
  const form = await formOf(await readBytes(request), request.headers.get("content-type") ?? "");
  const valueOf = async (part: string | File) => {
    if (typeof part === "string") return gate.clean(part);
    const file = {
      ...gate.clean({ name: part.name, type: part.type }),
      content: Buffer.from(await part.arrayBuffer()),
    };
    // For the fingerprint of an idempotent request.
    return { ...file, toJSON: () => [file.name, file.type, digestOf(file.content)] };
  };
  const fields = [...new Set(form.keys())].map(async (key) => {
    const values = await Promise.all(form.getAll(key).map(valueOf));
    return key.endsWith("[]") ? [key.slice(0, -2), values] : [key, values.length > 1 ? values : values[0]];
  });
  return Object.fromEntries(await Promise.all(fields));
}

/** The body as JSON. The SDKs send actions with no body at all, which counts as `{}`. */
export async function readJson(request: Request): Promise<unknown> {
  const bytes = await readBytes(request);
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return bytes.length === 0 ? {} : parseBoundedJson(text, limits.jsonKeysMax);
  } catch (error) {
    // V8 quotes the text around the fault, which may be a secret.
    throw invalid(`The request body is not valid JSON: ${messageOf(error).replace(/, (\.\.\.)?".*/s, "")}`);
  }
}

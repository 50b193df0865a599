import { z } from "zod";
import { jsonObject } from "../fields.ts";
import { isJsonObject } from "../json.ts";
import { limits } from "../limits.ts";
import { taskStates } from "./wire.ts";

/** The requests of A2A 1.0. The protocol has servers ignore fields that they do not know. */

/** As ProtoJSON reads a message: a field may have its proto name, and null or "" is a field that is not set. */
function proto<Shape extends z.ZodRawShape>(shape: Shape) {
  const camel = (key: string) => key.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  const isSet = ([key, value]: [string, unknown]) => value != null && (value !== "" || key === "text");
  const tidied = (given: unknown) =>
    isJsonObject(given)
      ? Object.fromEntries(
          Object.entries(given)
            .filter(isSet)
            .map(([key, value]) => [camel(key), value]),
        )
      : given;
  return z.preprocess(tidied, z.object(shape));
}

/** A query has only text for these. */
const integer = z.preprocess((value) => (typeof value === "string" ? Number(value) : value), z.int32());
const flag = z.union([z.boolean(), z.stringbool({ truthy: ["true"], falsy: ["false"] })]);

const id = z.string().regex(/^[^\p{Cc}]{1,256}$/u, "must be 1 to 256 characters, with no control character");
const metadata = jsonObject.optional();
const historyLength = integer.pipe(z.number().min(0)).optional();
const headerValue = z
  .string()
  .max(limits.pushSecretCharsMax)
  .regex(/^[ -~]*$/, "must be printable ASCII");

const part = proto({
  text: z.string().optional(),
  raw: z
    .string()
    .regex(/^[\w+/-]*={0,2}$/, "must be base64")
    .optional(),
  url: z.url({ protocol: /^https?$/ }).optional(),
  data: z.unknown().optional(),
  filename: z.string().max(1024).optional(),
  mediaType: z.string().max(256).optional(),
}).refine(
  ({ text, raw, url, data }) => [text, raw, url, data].filter((content) => content !== undefined).length === 1,
  "must have exactly one of text, raw, url and data",
);

const pushFields = {
  id: id.optional(),
  url: z.url({ protocol: /^https?$/ }).max(limits.webhookUrlCharsMax),
  token: headerValue.optional(),
  authentication: proto({
    scheme: z.string().regex(/^[\w.+-]{1,64}$/, "must be the name of an HTTP authentication scheme"),
    credentials: headerValue.optional(),
  }).optional(),
};

const pushParams = proto(pushFields);

export const sendRequest = proto({
  message: proto({
    messageId: id,
    contextId: id.optional(),
    taskId: id.optional(),
    role: z.literal(["ROLE_USER", 1], "must be ROLE_USER"),
    parts: z.array(part).min(1).max(limits.blocksMax),
    metadata,
    extensions: z.array(z.string()).optional(),
  }),
  configuration: proto({
    taskPushNotificationConfig: pushParams.optional(),
    historyLength,
    returnImmediately: flag.optional(),
  }).optional(),
  metadata,
});

export const taskRequest = proto({ id, historyLength });

export const listRequest = proto({
  contextId: id.optional(),
  status: z.enum([...Object.values(taskStates), "TASK_STATE_AUTH_REQUIRED", "TASK_STATE_UNSPECIFIED"]).optional(),
  pageSize: integer.pipe(z.number().min(1).max(limits.pageSizeMax)).default(50),
  pageToken: z.string().optional(),
  historyLength,
  statusTimestampAfter: z.iso.datetime({ offset: true }).transform(Date.parse).optional(),
  includeArtifacts: flag.optional(),
});

export const pushCreateRequest = proto({ ...pushFields, taskId: id });
export const pushListRequest = proto({ taskId: id });
export const pushRequest = proto({ taskId: id, id });

export type SentPart = z.infer<typeof part>;
export type PushParams = z.infer<typeof pushParams>;
export type SendRequest = z.infer<typeof sendRequest>;
export type ListRequest = z.infer<typeof listRequest>;

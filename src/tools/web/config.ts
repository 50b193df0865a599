import { z } from "zod";

const search = z.strictObject({
  engine: z.literal("searxng"),
  url: z
    .url({ protocol: /^https?$/, error: "must be an http or https address" })
    .regex(/^[^@?#]*$/, "must hold no user name, password or query"),
});

export const webConfig = z.strictObject({ search: search.optional() }).prefault({});
export type WebConfig = z.infer<typeof webConfig>;
export type EngineConfig = z.infer<typeof search>;

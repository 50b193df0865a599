import { z } from "zod";

export const interceptorsConfig = z.strictObject({}).prefault({});
export type InterceptorsConfig = z.infer<typeof interceptorsConfig>;

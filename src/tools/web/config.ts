import { z } from "zod";

export const webConfig = z.strictObject({}).prefault({});
export type WebConfig = z.infer<typeof webConfig>;

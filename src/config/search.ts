import { z } from "zod";

export const searchConfig = z.strictObject({}).prefault({});

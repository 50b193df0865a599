import { z } from "zod";
import { quotaTerms, rateLimitTerms } from "../protocol/quotas.ts";

/** The defaults. The API sets what differs from them. */
export const admissionKeys = {
  quotas: z.strictObject({ tenant: quotaTerms.default({}), end_user: quotaTerms.default({}) }).prefault({}),
  rate_limits: rateLimitTerms.default({}),
};

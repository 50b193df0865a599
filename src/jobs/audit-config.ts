import { z } from "zod";

export const auditConfig = z.strictObject({}).prefault({});
export type AuditConfig = z.infer<typeof auditConfig>;

export { type AuditConfig, auditConfig } from "../policy/audit-rules.ts";

export interface PolicyTables {
  /** `policy` is a `TenantPolicy`, as JSON. */
  tenant_policies: { tenant: string; policy: string };
}

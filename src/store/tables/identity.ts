export interface IdentityTables {
  api_keys: { tenant: string; id: string; digest: string; created_at: number };
}

export const signIns = [
  `create table sign_ins (
     digest text not null primary key, kind text not null, tenant text not null, key_id text not null,
     created_at bigint not null, expires_at bigint not null)`,
  `create index sign_ins_by_key on sign_ins (tenant, key_id, kind, created_at)`,
];

export const gateway = [
  `create table call_slots (
     tenant text not null, bucket text not null, attempt text not null, session_id text, at bigint not null,
     expires_at bigint,
     primary key (tenant, bucket, attempt))`,
  `create index call_slots_by_age on call_slots (tenant, bucket, at)`,
  `create index call_slots_by_session on call_slots (tenant, session_id)`,
  `create index call_slots_expiring on call_slots (expires_at) where expires_at is not null`,
  `alter table memory_versions add column marks text`,
  `alter table sandboxes add column marks text`,

  `alter table sessions add column key_id text not null default ''`,
  `alter table sessions add column end_user text`,
  `alter table sessions add column expires_at bigint`,
  `create index sessions_by_end_user on sessions (tenant, end_user, created_at, id) where end_user is not null`,
  `create index sessions_expiring on sessions (expires_at) where expires_at is not null`,
];

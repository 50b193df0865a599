export const identity = [
  `create table tenants (
     id text not null primary key, name text not null, created_at bigint not null, archived_at bigint)`,

  // The only key that could exist before is the one made at first start.
  `alter table api_keys add column operator integer not null default 1`,
  `alter table api_keys add column name text not null default 'First start'`,
  `alter table api_keys add column scopes text not null default '[]'`,
  `alter table api_keys add column agent_ids text`,
  `alter table api_keys add column environment_id text`,
  `alter table api_keys add column created_by text`,
  `alter table api_keys add column expires_at bigint`,
  `alter table api_keys add column revoked_at bigint`,
  `create index api_keys_by_age on api_keys (tenant, created_at, id)`,

  `update memory_stores set body = '{"drover":{"end_user":null},' || substr(body, 2)`,
  `update dreams set body = '{"drover":{"end_user":null},' || substr(body, 2)`,

  `create table work (
     tenant text not null, id text not null, environment_id text not null, session_id text not null,
     state text not null, metadata text not null, created_at bigint not null, offered_at bigint not null,
     polled_at bigint, key_id text, token_digest text unique, ttl_seconds integer not null, lease_ends_at bigint,
     acknowledged_at bigint, started_at bigint, heartbeat_at bigint, stop_requested_at bigint, stopped_at bigint,
     primary key (tenant, id),
     foreign key (tenant, session_id) references sessions (tenant, id) on delete cascade)`,
  `create index work_by_age on work (tenant, environment_id, created_at, id)`,
  `create index work_by_state on work (tenant, environment_id, state, created_at)`,
  `create index work_by_session on work (tenant, session_id)`,
  `create table workers (
     tenant text not null, environment_id text not null, id text not null, polled_at bigint not null,
     primary key (tenant, environment_id, id),
     foreign key (tenant, environment_id) references environments (tenant, id) on delete cascade)`,
];

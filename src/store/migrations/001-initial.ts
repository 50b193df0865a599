export const initial = [
  `create table agents (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index agents_by_age on agents (tenant, created_at, id)`,
  `create table agent_versions (
     tenant text not null, id text not null, version integer not null, body text not null,
     primary key (tenant, id, version))`,
  `create table environments (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index environments_by_age on environments (tenant, created_at, id)`,

  `create table sessions (
     tenant text not null, id text not null, thread text not null,
     agent_id text not null, agent_version integer not null, environment_id text not null,
     created_at bigint not null, updated_at bigint not null, archived_at bigint,
     status text not null, epoch integer not null, inbox_seq integer not null, due_at bigint,
     progress text not null, settings text not null,
     primary key (tenant, id))`,
  `create index sessions_by_age on sessions (tenant, created_at, id)`,
  `create index sessions_by_agent on sessions (tenant, agent_id, created_at, id)`,
  `create index sessions_by_environment on sessions (tenant, environment_id)`,
  `create index sessions_due on sessions (due_at) where due_at is not null`,
  `create table entries (
     tenant text not null, session_id text not null, seq integer not null, id text not null, format integer not null,
     at bigint not null, thread text not null, actor text not null, source text not null, type text not null,
     salt text not null, digest text not null, hash text not null, blob text, payload text,
     primary key (tenant, session_id, seq))`,
  `create table inbox (
     tenant text not null, session_id text not null, seq integer not null, id text not null, actor text not null,
     at bigint not null, bytes integer not null, payload text not null,
     primary key (tenant, session_id, seq))`,
  `create table snapshots (
     tenant text not null, session_id text not null, version integer not null, body text not null,
     primary key (tenant, session_id))`,
  `create table dreams (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index dreams_by_age on dreams (tenant, created_at, id)`,
  `create table disposals (
     tenant text not null, session_id text not null, blobs integer not null,
     primary key (tenant, session_id))`,

  `create table api_keys (
     tenant text not null, id text not null, digest text not null unique, created_at bigint not null,
     primary key (tenant, id))`,
  `create table idempotency_keys (
     tenant text not null, id text not null, fingerprint text not null, session_id text, created_at bigint not null,
     reply text,
     primary key (tenant, id))`,
  `create index idempotency_keys_by_age on idempotency_keys (created_at)`,
  `create index idempotency_keys_by_session on idempotency_keys (tenant, session_id)`,
];

const lastEntry = "select max(seq) from entries where tenant = sessions.tenant and session_id = sessions.id";

export const audit = [
  `create table audit_records (
     tenant text not null, seq bigint not null, at bigint not null, type text not null, actor text not null,
     key_id text, pseudonym text, agent_id text, session_id text, entry integer, entry_hash text,
     call_id text, tool text, host text, rule text, outcome text, subject text, detail text, hash text not null,
     primary key (tenant, seq))`,
  `create index audit_records_by_session on audit_records (tenant, session_id, seq) where session_id is not null`,
  `create index audit_records_by_pseudonym on audit_records (tenant, pseudonym, seq) where pseudonym is not null`,
  `create index audit_records_by_subject on audit_records (tenant, subject, seq) where subject is not null`,
  `create table audit_heads (tenant text primary key, seq bigint not null, hash text not null)`,
  `create table pseudonyms (
     tenant text not null, id text not null, end_user text not null,
     primary key (tenant, id), unique (tenant, end_user))`,

  `alter table sessions add column logged_seq integer not null default 0`,
  `alter table sessions add column audited_seq integer not null default 0`,
  `update sessions set logged_seq = coalesce((${lastEntry}), 0),
     audited_seq = coalesce((${lastEntry} and type = 'session.forked') - 1, 0)`,
  `create index sessions_unaudited on sessions (tenant, id) where audited_seq < logged_seq`,
  `create table audit_states (
     tenant text not null, session_id text not null, body text not null,
     primary key (tenant, session_id))`,

  `create table blocks (
     tenant text not null, id text not null, kind text not null, target text not null, note text,
     created_by text not null, created_at bigint not null, enforced_at bigint,
     primary key (tenant, id), unique (tenant, kind, target))`,

  `create table erasures (
     tenant text not null, id text not null, pseudonym text not null, created_at bigint not null,
     removed_at bigint, completed_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index erasures_by_age on erasures (tenant, created_at, id)`,
  `create unique index erasures_running on erasures (tenant, pseudonym) where completed_at is null`,
  `create index memory_versions_by_author on memory_versions (tenant, created_by)`,
];

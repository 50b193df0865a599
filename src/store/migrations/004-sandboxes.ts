export const sandboxes = [
  `create table segments (
     tenant text not null, digest text not null, previous text, loose_at bigint,
     primary key (tenant, digest))`,
  `create index segments_by_previous on segments (tenant, previous)`,
  `create index segments_loose on segments (loose_at) where loose_at is not null`,
  `create table holds (
     tenant text not null, holder text not null, name text not null, position integer not null, layer text not null,
     segment text not null, changes integer not null, expires_at bigint,
     primary key (tenant, holder, name, position, layer))`,
  `create index holds_by_segment on holds (tenant, segment)`,
  `create index holds_expiring on holds (expires_at) where expires_at is not null`,

  `create table sandboxes (
     tenant text not null, id text not null, owner text not null, created_at bigint not null, released text,
     spec text not null,
     primary key (tenant, id))`,
  `create index sandboxes_by_age on sandboxes (tenant, created_at, id)`,
  `create table sandbox_users (
     tenant text not null, sandbox_id text not null, session_id text not null,
     primary key (tenant, sandbox_id, session_id))`,
  `create index sandbox_users_by_session on sandbox_users (tenant, session_id)`,

  `create table images (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index images_by_age on images (tenant, created_at, id)`,
  `create table builds (
     tenant text not null, id text not null, environment_id text not null, version integer not null,
     recipe text not null, body text not null,
     primary key (tenant, id), unique (tenant, environment_id, version))`,
];

export const memory = [
  `create table memory_stores (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint,
     revision bigint not null default 0, body text not null,
     primary key (tenant, id))`,
  `create index memory_stores_by_age on memory_stores (tenant, created_at, id)`,
  `create table memories (
     tenant text not null, store_id text not null, id text not null, path text not null, version_id text not null,
     revision bigint not null, sha256 text not null, bytes integer not null,
     created_at bigint not null, updated_at bigint not null,
     primary key (tenant, store_id, id))`,
  `create unique index memories_by_path on memories (tenant, store_id, path)`,
  `create unique index memories_by_revision on memories (tenant, store_id, revision)`,
  `create table memory_versions (
     tenant text not null, store_id text not null, id text not null, revision bigint not null,
     memory_id text not null, operation text not null, created_at bigint not null, created_by text not null,
     redacted_at bigint, redacted_by text, path text, sha256 text, bytes integer, content text,
     primary key (tenant, store_id, id))`,
  `create unique index memory_versions_by_revision on memory_versions (tenant, store_id, revision)`,
  `create index memory_versions_by_memory on memory_versions (tenant, store_id, memory_id, revision)`,
  `create table vacated_paths (
     tenant text not null, store_id text not null, path text not null, revision bigint not null,
     primary key (tenant, store_id, path))`,
  `create index vacated_paths_by_revision on vacated_paths (tenant, store_id, revision)`,
];

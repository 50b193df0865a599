const chunkColumns = `tenant text not null, store_id text not null, memory_id text not null, version_id text not null,
  digest text not null, model text, failures integer not null default 0`;

export const memory = [
  `create table memory_stores (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint,
     revision bigint not null default 0, indexed_revision bigint not null default 0, body text not null,
     primary key (tenant, id))`,
  `create index memory_stores_by_age on memory_stores (tenant, created_at, id)`,
  `create index memory_stores_behind on memory_stores (tenant, id) where indexed_revision < revision`,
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

  {
    sqlite: [
      `create table memory_chunks (
         n integer primary key autoincrement, ${chunkColumns},
         embedding blob, content text not null, terms text not null)`,
      `create virtual table memory_words using fts5 (
         store_id, terms, content = memory_chunks, content_rowid = n, tokenize = "porter ascii tokenchars '_'")`,
      // Otherwise a deleted chunk's words stay in the index until some later merge.
      `insert into memory_words (memory_words, rank) values ('secure-delete', 1)`,
      `create trigger memory_chunk_added after insert on memory_chunks begin
         insert into memory_words (rowid, store_id, terms) values (new.n, new.store_id, new.terms);
       end`,
      `create trigger memory_chunk_removed after delete on memory_chunks begin
         insert into memory_words (memory_words, rowid, store_id, terms) values ('delete', old.n, old.store_id, old.terms);
       end`,
    ],
    postgres: [
      `create table memory_chunks (
         n bigint generated always as identity primary key, ${chunkColumns},
         embedding real[], content text not null, terms text not null,
         words tsvector generated always as (to_tsvector('english', terms)) stored)`,
      `create index memory_words on memory_chunks using gin (words)`,
    ],
  },
  `create unique index memory_chunks_by_memory on memory_chunks (tenant, store_id, memory_id, digest)`,
  `create index memory_chunks_by_model on memory_chunks (model, failures, n)`,
];

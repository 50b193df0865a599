export const files = [
  `create table files (
     tenant text not null, id text not null, session_id text, output_path text, created_at bigint not null,
     digest text not null, body text not null,
     primary key (tenant, id))`,
  `create index files_by_age on files (tenant, created_at, id)`,
  `create index files_by_session on files (tenant, session_id, output_path)`,
  `create table skills (
     tenant text not null, id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id))`,
  `create index skills_by_age on skills (tenant, created_at, id)`,
];

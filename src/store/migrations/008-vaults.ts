export const vaults = [
  `create table keyring (id integer primary key, master_id text not null, sealed text not null, rotated_at bigint)`,
  `create table vaults (
     tenant text not null, id text not null, end_user text, created_at bigint not null, archived_at bigint,
     body text not null,
     primary key (tenant, id))`,
  `create index vaults_by_age on vaults (tenant, created_at, id)`,
  `create index vaults_by_end_user on vaults (tenant, end_user, created_at, id) where end_user is not null`,
  `create table credentials (
     tenant text not null, vault_id text not null, id text not null, created_at bigint not null, archived_at bigint,
     body text not null, sealed text, refresher text, refresh_after bigint not null default 0,
     primary key (tenant, vault_id, id))`,
  `create index credentials_by_age on credentials (tenant, vault_id, created_at, id)`,
  `create index credentials_in_use on credentials (tenant, vault_id) where sealed is not null`,
  `create table repository_tokens (
     tenant text not null, session_id text not null, id text not null, sealed text not null,
     primary key (tenant, session_id, id))`,
];

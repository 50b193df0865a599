export const handoffs = [
  `create table handoffs (
     tenant text not null, id text not null, session_id text not null, key_id text not null, direction text not null,
     peer text not null, extent text not null, invocation_id text, files bigint not null, bytes bigint not null,
     moved_blobs bigint not null, moved_bytes bigint not null, created_at bigint not null, expires_at bigint not null,
     claims text not null,
     primary key (tenant, id),
     foreign key (tenant, session_id) references sessions (tenant, id) on delete cascade)`,
  `create index handoffs_by_session on handoffs (tenant, session_id, created_at, id)`,
  `create index handoffs_by_peer on handoffs (tenant, peer, key_id, created_at)`,
];

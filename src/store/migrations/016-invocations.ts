export const invocations = [
  `create table invocations (
     tenant text not null, id text not null, session_id text not null, agent_id text not null, key_id text not null,
     state text not null, created_at bigint not null, updated_at bigint not null, ended_at bigint, body text not null,
     primary key (tenant, id),
     foreign key (tenant, session_id) references sessions (tenant, id) on delete cascade)`,
  `create index invocations_by_session on invocations (tenant, session_id, ended_at)`,
  `create index invocations_by_caller on invocations (tenant, key_id, agent_id, updated_at, id)`,
  `create index invocations_by_change on invocations (tenant, updated_at, id)`,
  `create index invocations_open on invocations (tenant, agent_id) where ended_at is null`,

  `create table invocation_messages (
     tenant text not null, digest text not null, invocation_id text not null,
     primary key (tenant, digest),
     foreign key (tenant, invocation_id) references invocations (tenant, id) on delete cascade)`,
  `create index invocation_messages_by_invocation on invocation_messages (tenant, invocation_id)`,
];

export const delegations = [
  `create table delegations (
     tenant text not null, session_id text not null, id text not null, agent_id text not null, state text not null,
     entry_id text not null, created_at bigint not null,
     primary key (tenant, session_id, id),
     foreign key (tenant, session_id) references sessions (tenant, id) on delete cascade)`,
  `create index delegations_by_session on delegations (tenant, session_id, created_at, id)`,
  `create index delegations_by_age on delegations (tenant, created_at, id, agent_id, state)`,
];

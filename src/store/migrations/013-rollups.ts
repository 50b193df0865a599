export const rollups = [
  `create table rollups (
     tenant text not null, step_ms integer not null, at bigint not null, agent_id text not null, model text not null,
     expires_at bigint not null, tally text not null,
     primary key (tenant, step_ms, at, agent_id, model))`,
  `create index rollups_expiring on rollups (expires_at)`,
];

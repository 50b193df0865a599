export const instances = [
  `create table instances (
     tenant text not null, id text not null, agent_id text not null, environment_id text not null,
     key_id text not null, created_at bigint not null, archived_at bigint, body text not null,
     primary key (tenant, id),
     unique (tenant, key_id))`,
  `create index instances_by_age on instances (tenant, created_at, id)`,

  `alter table invocations add column instance_id text`,
  `create index invocations_open_by_instance on invocations (tenant, instance_id) where ended_at is null`,
];

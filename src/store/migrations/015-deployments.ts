export const deployments = [
  `create table deployments (
     tenant text not null, id text not null, agent_id text not null, end_user text, status text not null,
     created_at bigint not null, archived_at bigint, due_at bigint, fired_at bigint, last_run_at bigint,
     body text not null,
     primary key (tenant, id))`,
  `create index deployments_by_age on deployments (tenant, created_at, id)`,
  `create index deployments_in_use on deployments (tenant, agent_id) where archived_at is null`,
  `create index deployments_due on deployments (due_at) where due_at is not null`,

  `create table deployment_runs (
     tenant text not null, id text not null, deployment_id text not null, agent_id text not null,
     scheduled_at bigint, session_id text, created_at bigint not null, body text not null,
     primary key (tenant, id),
     unique (tenant, deployment_id, scheduled_at))`,
  `create index deployment_runs_by_age on deployment_runs (tenant, created_at, id)`,
  `create index deployment_runs_by_deployment on deployment_runs (tenant, deployment_id, created_at, id)`,

  `alter table sessions add column deployment_id text`,
  `create index sessions_by_deployment on sessions (tenant, deployment_id, created_at, id)
     where deployment_id is not null`,
];

export const pushes = [
  `alter table webhook_endpoints add column invocation_id text`,
  `alter table webhook_endpoints add column session_id text`,
  `alter table webhook_endpoints add column expires_at bigint`,
  `create index webhook_endpoints_by_invocation on webhook_endpoints (tenant, invocation_id)`,
  `create index webhook_endpoints_by_session on webhook_endpoints (tenant, session_id)`,

  `create table abilities (
     tenant text not null, agent_id text not null, card_version text not null, body text not null,
     primary key (tenant, agent_id))`,
  `alter table invocations add column card_version text`,
  `alter table invocations add column session_name text`,
  `create index invocations_by_name on invocations (tenant, key_id, session_name) where session_name is not null`,
];

/** Lists leave archived sessions out, and in time nearly all are. */
export const unarchived = [
  `create index sessions_unarchived on sessions (tenant, created_at, id) where archived_at is null`,
  `create index sessions_unarchived_by_agent on sessions (tenant, agent_id, created_at, id) where archived_at is null`,
];

export const queue = [
  `alter table sessions add column node_id text`,
  `alter table sessions add column priority text not null default 'normal'`,
  `alter table sessions add column is_delegating integer not null default 0`,
  // The queue is counted from the index alone.
  `drop index sessions_due`,
  `create index sessions_due on sessions (due_at, tenant, node_id, priority, is_delegating, id) where due_at is not null`,
];

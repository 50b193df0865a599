const listings = `create table listings (
  tenant text not null, created_at bigint not null, id text not null,
  agent_id text not null, end_user text, activity text not null, words text not null, pairs text not null,
  primary key (tenant, created_at, id))`;

export const lists = [
  `alter table sessions add column activity text not null default 'idle'`,
  // Without a rowid the rows lie in the order of their key, so a search reads them straight through.
  { sqlite: [`${listings} without rowid`], postgres: [listings] },
  `create index listings_by_activity on listings (tenant, activity, created_at, id)`,
  `create index listings_by_agent on listings (tenant, agent_id, created_at, id)`,
  `create index listings_by_end_user on listings (tenant, end_user, created_at, id) where end_user is not null`,

  `create table approvals (
     tenant text not null, session_id text not null, id text not null, agent_id text not null, kind text not null,
     tool text, marks text not null, created_at bigint not null, expires_at bigint,
     primary key (tenant, session_id, id),
     foreign key (tenant, session_id) references sessions (tenant, id) on delete cascade)`,
  `create index approvals_by_session on approvals (tenant, session_id, created_at, id)`,
  `create index approvals_by_age on approvals (tenant, created_at, id, agent_id, expires_at)`,
];

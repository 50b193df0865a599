export const fileExpiry = [
  `alter table files add column expires_at bigint`,
  `create index files_expiring on files (expires_at) where expires_at is not null`,
];

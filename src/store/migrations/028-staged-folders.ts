export const stagedFolders = [
  `create table staged_folders (
     tenant text not null, folder text not null, due_at bigint not null, primary key (tenant, folder))`,
  `insert into staged_folders select tenant, 'sessions/' || session_id, due_at from disposals where due_at > 0`,
  `delete from disposals where due_at > 0`,
  `alter table disposals drop column due_at`,
];

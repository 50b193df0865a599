export const clusterId = [
  { sqlite: [], postgres: ["create table cluster_id (one integer primary key check (one = 1), id text not null)"] },
];

export const nodes = [
  {
    sqlite: [],
    postgres: [
      `create table nodes (
         id text primary key, roles text not null, version text not null, slots integer not null,
         memory_bytes_max bigint, is_draining integer not null, started_at bigint not null)`,
    ],
  },
];

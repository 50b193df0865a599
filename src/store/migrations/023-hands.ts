export const hands = [
  `create table hands (
     id text not null primary key, fingerprint text not null, joined_at bigint not null, seen_at bigint not null,
     sent_at bigint not null, drained_at bigint, behind integer not null, body text not null)`,
  `create table placements (
     tenant text not null, sandbox_id text not null, hand text, placement bigint not null,
     primary key (tenant, sandbox_id))`,
  `create index placements_by_hand on placements (hand) where hand is not null`,
  `create table build_leases (
     tenant text not null, build_id text not null, ends_at bigint not null,
     primary key (tenant, build_id))`,
];

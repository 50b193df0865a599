export const webhooks = [
  `create table webhook_endpoints (
     tenant text not null, id text not null, created_at bigint not null, body text not null, sealed text,
     primary key (tenant, id))`,
  `create table webhook_deliveries (
     tenant text not null, endpoint_id text not null, id text not null, created_at bigint not null,
     event text not null, status text not null, attempts text not null, tries integer not null,
     retry_until bigint not null, due_at bigint, lease text, expires_at bigint,
     primary key (tenant, endpoint_id, id),
     foreign key (tenant, endpoint_id) references webhook_endpoints (tenant, id) on delete cascade)`,
  `create index webhook_deliveries_by_age on webhook_deliveries (tenant, endpoint_id, created_at, id)`,
  `create index webhook_deliveries_by_status on webhook_deliveries (tenant, endpoint_id, status, created_at, id)`,
  `create index webhook_deliveries_due on webhook_deliveries (tenant, endpoint_id, due_at) where due_at is not null`,
  `create index webhook_deliveries_expiring on webhook_deliveries (expires_at) where expires_at is not null`,
];

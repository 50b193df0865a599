export const disposalTimes = [`alter table disposals add column due_at bigint not null default 0`];

export const policies = [`create table tenant_policies (tenant text primary key, policy text not null)`];

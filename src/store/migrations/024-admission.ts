/**
 * What tenants and end users hold is counted by triggers, so that no way of adding or removing a row can miss it. They only
 * append to `usage_changes`: a running total would be one row that all of a tenant's transactions queue for.
 */

type Dialect = "sqlite" | "postgres";

/** What one row adds, in SQL in which `ROW` is that row. */
interface Share {
  readonly endUser: string;
  readonly sessions?: string;
  readonly sandboxes?: string;
  readonly bytes?: string;
}

interface Counted extends Share {
  readonly table: string;
  /** The columns whose change changes the share. */
  readonly columns: readonly string[];
  /**
   * What belongs to this row counts for its end user only while it exists, and may be inserted before it or deleted
   * after it. So as it comes and goes, that much moves from nobody to the end user, and back.
   */
  readonly owns?: Omit<Share, "endUser">;
}

function countedIn(dialect: Dialect): Counted[] {
  // PostgreSQL's JSON functions refuse a whole document for one escaped NUL. No string in JSON can hold these patterns.
  const sizeIn = (body: string) =>
    dialect === "sqlite"
      ? `(select sum(atom) from json_tree(${body}) where key = 'size_bytes')`
      : `(select sum(hit[1]::bigint) from regexp_matches(${body}, '"size_bytes":(\\d+)', 'g') as hit)`;
  const endUserIn = (body: string) =>
    dialect === "sqlite"
      ? `json_extract(${body}, '$.drover.end_user')`
      : `substring(${body} from '"drover":\\{"end_user":("(?:[^"\\\\]|\\\\.)*")')::json #>> '{}'`;
  // A file that has expired stays listed, without its content.
  const sizeOfFile = (row: string) =>
    `case when ${row}.expires_at is not null or ${row}.body like '%"expires_at":null%' then ${sizeIn(`${row}.body`)} end`;
  const ofSession = (id: string) => `(select s.end_user from sessions s where s.tenant = ROW.tenant and s.id = ${id})`;
  const sum = (what: string, table: string, key: string) =>
    `coalesce((select sum(${what}) from ${table} t where t.tenant = ROW.tenant and t.${key} = ROW.id), 0)`;

  return [
    {
      table: "sessions",
      columns: ["archived_at"],
      endUser: "ROW.end_user",
      sessions: "case when ROW.archived_at is null then 1 end",
      owns: {
        sandboxes: sum("1", "sandboxes", "owner"),
        bytes: `${sum(sizeOfFile("t"), "files", "session_id")} + ${sum("t.log_bytes", "audit_states", "session_id")}`,
      },
    },
    { table: "sandboxes", columns: ["owner"], endUser: ofSession("ROW.owner"), sandboxes: "1" },
    { table: "audit_states", columns: ["log_bytes"], endUser: ofSession("ROW.session_id"), bytes: "ROW.log_bytes" },
    { table: "files", columns: ["expires_at"], endUser: ofSession("ROW.session_id"), bytes: sizeOfFile("ROW") },
    { table: "segments", columns: ["end_user"], endUser: "ROW.end_user", bytes: "ROW.bytes" },
    { table: "skills", columns: ["body"], endUser: "null", bytes: sizeIn("ROW.body") },
    {
      table: "memory_stores",
      columns: [],
      endUser: endUserIn("ROW.body"),
      owns: { bytes: sum("t.bytes", "memory_versions", "store_id") },
    },
    {
      table: "memory_versions",
      columns: ["bytes"],
      endUser: `(select ${endUserIn("s.body")} from memory_stores s where s.tenant = ROW.tenant and s.id = ROW.store_id)`,
      bytes: "ROW.bytes",
    },
  ];
}

const insert = "insert into usage_changes (tenant, end_user, sessions, sandboxes, storage_bytes)";

function amountsOf({ sessions, sandboxes, bytes }: Omit<Share, "endUser">): string[] {
  return [sessions, sandboxes, bytes].map((amount) => `coalesce(${amount ?? 0}, 0)`);
}

function change(row: "old" | "new", share: Share, { negated = row === "old", when = "true" } = {}): string {
  const amounts = amountsOf(share).map((amount) => (negated ? `-${amount}` : amount));
  return `${insert} select ROW.tenant, ${share.endUser}, ${amounts.join(", ")} where ${when};`.replaceAll("ROW", row);
}

function arrivalOrDeparture(row: "old" | "new", { owns, ...share }: Counted): string {
  if (!owns) return change(row, share);
  const when = `${share.endUser} is not null`;
  return [
    change(row, share),
    change(row, { ...owns, endUser: share.endUser }, { when }),
    change(row, { ...owns, endUser: "null" }, { when, negated: row === "new" }),
  ].join("\n");
}

function counting(dialect: Dialect): string[] {
  return countedIn(dialect).flatMap((counted) => {
    const { table, columns, endUser } = counted;
    const trigger = (name: string, event: string, body: string, when = "true") => {
      const head = `create trigger ${table}_${name} after ${event} on ${table} for each row when (${when})`;
      if (dialect === "sqlite") return [`${head} begin ${body} end`];
      return [
        `create function count_${table}_${name}() returns trigger language plpgsql as $$ begin ${body} return null; end $$`,
        `${head} execute function count_${table}_${name}()`,
      ];
    };
    const differs = columns.map((column) => `old.${column} is distinct from new.${column}`).join(" or ");
    const both = change("old", counted) + change("new", counted);
    const present = `${insert} select ROW.tenant, ${endUser}, ${amountsOf(counted).join(", ")} from ${table} ROW`;
    return [
      present.replaceAll("ROW", "present"),
      ...trigger("added", "insert", arrivalOrDeparture("new", counted)),
      ...trigger("removed", "delete", arrivalOrDeparture("old", counted)),
      ...(differs ? trigger("changed", `update of ${columns.join(", ")}`, both, differs) : []),
    ];
  });
}

const amounts = "sessions bigint not null, sandboxes bigint not null, storage_bytes bigint not null";

export const admission = [
  `alter table api_keys add column rate_limits text`,
  `create table tenant_terms (tenant text not null primary key, body text not null)`,
  `create table end_user_quotas (
     tenant text not null, end_user text not null, body text not null,
     primary key (tenant, end_user))`,
  `create table spend (
     tenant text not null, end_user text not null, month bigint not null, microcents bigint not null,
     primary key (tenant, end_user))`,
  `create table usage (tenant text not null, end_user text not null, ${amounts}, primary key (tenant, end_user))`,
  {
    sqlite: [`create table usage_changes (n integer primary key, tenant text not null, end_user text, ${amounts})`],
    postgres: [
      `create table usage_changes (
         n bigint generated always as identity primary key, tenant text not null, end_user text, ${amounts})`,
      // The shape is rate-limiter-flexible's. Unlogged, so a request waits for no disk, and a crash forgets a minute.
      `create unlogged table rate_windows (key varchar(255) primary key, points integer not null, expire bigint)`,
    ],
  },
  `create index usage_changes_by_holder on usage_changes (tenant, end_user)`,

  `alter table segments add column bytes bigint not null default 0`,
  `alter table segments add column end_user text`,
  `alter table audit_states add column log_bytes bigint not null default 0`,
  `create index sandboxes_by_owner on sandboxes (tenant, owner)`,
  { sqlite: counting("sqlite"), postgres: counting("postgres") },
];

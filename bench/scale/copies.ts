import { DatabaseSync } from "node:sqlite";

/**
 * Fills a stopped server's database with copies of its sessions. A copy has every row that names its original, the
 * original's sandbox or its checkpoint, under new ids and at an earlier time. It has no blobs, and its hashes do not verify.
 */

const yearMs = 365 * 86_400_000;
/** A prime, so that the order of the copies' ages has nothing to do with that of their ids, as with real ones. */
const stride = 7919;
const times = new Set(["at", "created_at", "updated_at", "archived_at"]);
/** Each id keeps its prefix, and the next characters become the copy's number. So rows go in in the order of their keys. */
const ids = { session: "sesn_".length, sandbox: "sbx_".length, segment: 0 };

export function copySessions(file: string, total: number): void {
  using db = new DatabaseSync(file);
  const column = (query: string) => db.prepare(query).all().flatMap(Object.values).map(String);
  db.exec(`
    pragma journal_mode = memory; pragma synchronous = off; pragma cache_size = -500000; pragma temp_store = memory;
    begin;
    -- As the collector leaves them once their grace is over.
    update segments set loose_at = null;
    create temp table originals as
      select row_number() over () - 1 as place, id as session, coalesce(sandbox_id, 'no sandbox') as sandbox,
        coalesce((select max(segment) from holds where holder = sandbox_id), 'no segment') as segment
      from sessions left join sandbox_users on session_id = id`);
  const originals = column("select session from originals").length;
  const rounds = Math.ceil(total / originals) - 1;
  const number = `(round * ${originals} + place)`;

  const tables = column("select name from pragma_table_list where schema = 'main' and type = 'table'");
  for (const table of tables.filter((name) => !name.startsWith("sqlite_"))) {
    const names = column(`select name from pragma_table_info('${table}')`);
    const naming = (id: string) => names.map((name) => `instr(own.${name}, originals.${id})`).join(" or ");
    db.exec(`create temp table copied as
      select originals.place, ${Object.keys(ids)
        .map((id) => `originals.${id} as own_${id}`)
        .join()}, own.*
      from originals cross join ${table} own where ${Object.keys(ids).map(naming).join(" or ")}`);
    const valueOf = (name: string): string => {
      if (times.has(name)) return `${name} - 1 - (${number} * ${stride} % ${total}) * ${Math.floor(yearMs / total)}`;
      if (table === "audit_records" && name === "seq") return "seq + round * (select seq from audit_heads)";
      const held = Object.entries(ids).filter(
        ([id]) => column(`select 1 from copied where instr(${name}, own_${id})`)[0],
      );
      return held.reduce((value, [id, prefix]) => {
        const own = `substr(own_${id}, 1, ${prefix}) || printf('%07d', ${number}) || substr(own_${id}, ${prefix + 8})`;
        return `replace(${value}, own_${id}, ${own})`;
      }, name);
    };
    const copy = db.prepare(
      `insert into ${table} select ${names.map(valueOf).join()} from (select ? as round) cross join copied`,
    );
    if (column("select 1 from copied").length > 0) for (let round = 1n; round <= rounds; round++) copy.run(round);
    db.exec("drop table copied");
  }

  // The triggers have noted each row. A server that had made them would long since have folded those notes.
  db.exec(`
    update audit_heads set seq = seq * ${rounds + 1};
    create temp table sums as
      select tenant, end_user, sum(sessions), sum(sandboxes), sum(storage_bytes) from usage_changes group by 1, 2;
    delete from usage_changes;
    insert into usage_changes (tenant, end_user, sessions, sandboxes, storage_bytes) select * from sums;
    commit`);
}

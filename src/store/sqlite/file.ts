import { DatabaseSync, type SQLOutputValue } from "node:sqlite";
import type { BlobFolder, BlobKind } from "../../blobs/blobs.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import { migrations } from "../migrate.ts";

/** The table whose rows own each kind of blob folder, and the column that names the folder. */
const owners: Readonly<Record<BlobKind, readonly [table: string, column: string]>> = {
  sessions: ["sessions", "id"],
  files: ["files", "id"],
  skills: ["skills", "id"],
  trees: ["segments", "digest"],
};

/** An expired upload has no content, and a segment that nothing needs may be half stored or half collected. */
const neededBlobs = `
  select concat_ws('/', tenant, 'sessions', session_id, blob) as path from entries where blob is not null
  union all
  select concat_ws('/', tenant, iif(session_id is null, 'files', 'sessions'), coalesce(session_id, id), digest)
    from files where coalesce(body ->> 'expires_at' > ?, true)
  union all
  select concat_ws('/', tenant, 'skills', skills.id, value ->> 'id', value ->> 'digest')
    from skills, json_each(body, '$.versions')
  union all
  select concat_ws('/', tenant, 'trees', segment, segment) from (
    select tenant, segment from holds union select tenant, previous from segments where previous is not null)`;

/** A database of any schema so far, read without migrating it. Its queries block, so a server has no use for it once it runs. */
export class DatabaseFile implements Disposable {
  readonly #connection: DatabaseSync;

  constructor(path: string) {
    this.#connection = new DatabaseSync(path, { timeout: limits.databaseWaitMs });
  }

  /** The number of its last migration, or 0. */
  get schema(): number {
    if (!this.#has("migrations")) return 0;
    return Number(this.#connection.prepare("select max(number) as last from migrations").get()?.last);
  }

  get masterKeyId(): string | null {
    const row = this.#has("keyring") && this.#connection.prepare("select master_id from keyring").get();
    return row ? String(row.master_id) : null;
  }

  /** Copies it as it is once the transaction under way has ended. Writers go on meanwhile, and deleted rows stay behind. */
  copyTo(path: string): void {
    this.#connection.exec("begin immediate; rollback");
    this.#connection.prepare("vacuum into ?").run(path);
  }

  /** What is wrong with its pages, if anything. */
  damage(): string | undefined {
    const verdict = String(this.#connection.prepare("pragma quick_check(1)").get()?.quick_check);
    return verdict === "ok" ? undefined : verdict;
  }

  /** The folders that its rows own. Not all exist. */
  *blobFolders(): Generator<BlobFolder> {
    for (const [kind, [table, column]] of Object.entries(owners)) {
      if (!this.#has(table)) continue;
      for (const { tenant, owner } of this.#connection
        .prepare(`select tenant, ${column} as owner from ${table}`)
        .iterate())
        yield [String(tenant), kind as BlobKind, String(owner)];
    }
  }

  /** The paths of the blobs that its rows cannot do without. They are known only for the present schema. */
  *neededBlobs(now: number): Generator<string> {
    if (this.schema !== migrations.length) return;
    for (const { path } of this.#connection.prepare(neededBlobs).iterate(timestamp(now))) yield String(path);
  }

  /** Its ordinary tables: not the search index, nor those that SQLite keeps for itself. */
  get tables(): string[] {
    const query = "select name from pragma_table_list where type = 'table' and name not glob 'sqlite_*'";
    return this.#connection
      .prepare(query)
      .all()
      .map(({ name }) => String(name));
  }

  /** One at a time. */
  rowsOf(table: string): IteratorObject<Record<string, SQLOutputValue>> {
    return this.#connection.prepare(`select * from "${table}"`).iterate();
  }

  [Symbol.dispose](): void {
    this.#connection.close();
  }

  #has(table: string): boolean {
    return !!this.#connection.prepare("select 1 from sqlite_schema where name = ?").get(table);
  }
}

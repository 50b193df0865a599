import type { DatabaseSync, SQLInputValue } from "node:sqlite";
import { Kysely, SqliteDialect, type SqliteStatement } from "kysely";
import { limits } from "../../protocol/limits.ts";
import type { Db } from "../schema.ts";

/** Kysely expects better-sqlite3's statements. Given `node:sqlite`'s as they are, it returns no rows and no error. */
export function kyselyOver(connection: DatabaseSync): Db {
  const cache = new Map<string, SqliteStatement>();
  const prepare = (text: string): SqliteStatement => {
    const known = cache.get(text);
    if (known) return known;
    const native = connection.prepare(text);
    const statement: SqliteStatement = {
      reader: native.columns().length > 0,
      all: (values) => native.all(...(values as SQLInputValue[])),
      run: (values) => native.run(...(values as SQLInputValue[])),
      iterate: (values) => native.iterate(...(values as SQLInputValue[])),
    };
    if (cache.size >= limits.statementsCachedMax) cache.clear();
    cache.set(text, statement);
    return statement;
  };
  return new Kysely({ dialect: new SqliteDialect({ database: { prepare, close: () => {} } }) });
}

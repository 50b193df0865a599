import { globSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { AwsClient } from "aws4fetch";
import pg from "pg";
import { unless } from "../../src/protocol/errors.ts";
import type { ClusterEnv } from "./cluster.ts";
import type { Json } from "./scripted/shapes.ts";

/** What a server has stored, seen from behind its back. */
export abstract class Stored {
  /** One statement that both databases accept, with `?` for each value. It may write. */
  abstract query(text: string, ...values: (string | number)[]): Promise<Json[]>;
  abstract tables(): Promise<string[]>;
  /** All that the database holds. SQLite's files also hold what has been deleted, until a purge. */
  abstract text(): Promise<string>;
  /** Of every blob, from its tenant on. */
  protected abstract paths(): Promise<string[]>;
  protected abstract blob(path: string): Promise<Buffer | undefined>;

  /** The names in a folder of the default tenant's blobs. */
  async blobs(...folder: string[]): Promise<string[]> {
    const prefix = `${["default", ...folder].join("/")}/`;
    const below = (await this.paths()).filter((path) => path.startsWith(prefix));
    return [...new Set(below.map((path) => path.slice(prefix.length).replace(/\/.*/, "")))].sort();
  }

  async blobTexts(): Promise<string[]> {
    const blobs = await Promise.all((await this.paths()).map((path) => this.blob(path)));
    return blobs.flatMap((blob) => blob?.toString("latin1") ?? []);
  }

  /** The paths of the blobs that hold this text. */
  async blobsHolding(text: string): Promise<string[]> {
    const found: string[] = [];
    for (const path of await this.paths()) if ((await this.blob(path))?.includes(text)) found.push(path);
    return found;
  }

  async tablesHolding(text: string): Promise<string[]> {
    const found: string[] = [];
    for (const table of await this.tables())
      if (JSON.stringify(await this.query(`select * from ${table}`)).includes(text)) found.push(table);
    return found;
  }
}

export class StoredInFolder extends Stored {
  readonly #data: string;

  constructor(data: string) {
    super();
    this.#data = data;
  }

  async query(text: string, ...values: (string | number)[]): Promise<Json[]> {
    using database = new DatabaseSync(join(this.#data, "drover.sqlite"), { timeout: 60_000 });
    return database.prepare(text).all(...values);
  }

  async tables(): Promise<string[]> {
    return (await this.query("select name from sqlite_schema where type = 'table'")).map(({ name }) => name);
  }

  async text(): Promise<string> {
    return globSync(join(this.#data, "drover.sqlite*"))
      .map((file) => readFileSync(file, "latin1"))
      .join();
  }

  /** Folders too, so that one which is left empty is noticed. */
  protected async paths(): Promise<string[]> {
    const root = join(this.#data, "blobs");
    return globSync(join(root, "**")).map((path) => relative(root, path));
  }

  protected async blob(path: string): Promise<Buffer | undefined> {
    return Promise.try(() => readFileSync(join(this.#data, "blobs", path))).catch(unless("ENOENT", "EISDIR"));
  }
}

export class StoredInCluster extends Stored {
  readonly #env: ClusterEnv;
  readonly #s3: AwsClient;
  readonly #bucket: string;
  readonly #prefix: string;

  constructor(env: ClusterEnv) {
    super();
    this.#env = env;
    const keys = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
    this.#s3 = new AwsClient({ ...keys, service: "s3", region: "us-east-1" });
    const { host, pathname } = new URL(env.DROVER_BLOB_URL);
    this.#bucket = `${env.AWS_ENDPOINT_URL}/${host}`;
    this.#prefix = `${pathname.slice(1)}/`;
  }

  async query(text: string, ...values: (string | number)[]): Promise<Json[]> {
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    const client = new pg.Client({ connectionString: this.#env.DROVER_DATABASE_URL, types });
    await client.connect();
    let n = 0;
    const numbered = text.replaceAll("?", () => `$${++n}`);
    return (await client.query(numbered, values).finally(() => client.end())).rows;
  }

  /** pg-boss's too. */
  async tables(): Promise<string[]> {
    const ours = "from pg_tables where schemaname not in ('pg_catalog', 'information_schema')";
    const rows = await this.query(`select (schemaname || '.' || tablename)::regclass::text as name ${ours}`);
    return rows.map(({ name }) => name);
  }

  override async tablesHolding(text: string): Promise<string[]> {
    const rows = await this.query(
      `select distinct name from (${await this.#everyRow()}) as rows where strpos(row, ?) > 0`,
      text,
    );
    return rows.map(({ name }) => name);
  }

  async text(): Promise<string> {
    return (await this.query(await this.#everyRow())).map(({ row }) => row).join("\n");
  }

  async #everyRow(): Promise<string> {
    const tables = await this.tables();
    return tables.map((name) => `select '${name}' as name, t::text as row from ${name} as t`).join(" union all ");
  }

  protected async paths(): Promise<string[]> {
    const keys: string[] = [];
    for (let isCut = true; isCut; ) {
      const query = new URLSearchParams({ "list-type": "2", prefix: this.#prefix, "start-after": keys.at(-1) ?? "" });
      const reply = await this.#s3.fetch(`${this.#bucket}?${query}`);
      const page = await reply.text();
      if (!reply.ok) throw new Error(page);
      keys.push(...(page.match(/(?<=<Key>)[^<]+/g) ?? []));
      isCut = page.includes("<IsTruncated>true");
    }
    return keys.map((key) => key.slice(this.#prefix.length));
  }

  protected async blob(path: string): Promise<Buffer | undefined> {
    const reply = await this.#s3.fetch(`${this.#bucket}/${this.#prefix}${path}`);
    if (!reply.ok && reply.status !== 404) throw new Error(await reply.text());
    return reply.ok ? Buffer.from(await reply.arrayBuffer()) : undefined;
  }
}

import { execFile } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { installProgram } from "../../src/host/install.ts";
import { type Launched, lastingPort, launchPart } from "./launch.ts";

/** The folder of conda-forge's PostgreSQL, which has pgvector beside it. */
export async function installPostgres(): Promise<string> {
  const source = { program: "initdb", conda: "postgresql", plugin: "pgvector" };
  return dirname(await installProgram(source, process.env, console.error));
}

/** A real PostgreSQL on a loopback port. It keeps its data in `folder`, and can be stopped and started again. */
export async function startPostgres(folder: string, settings: Record<string, string> = {}) {
  const bin = await installPostgres();
  mkdirSync(folder, { recursive: true });
  const options = { cwd: folder, env: { PATH: "/usr/bin:/bin" } };
  // PostgreSQL will not run as root. A user namespace gives it another id, and leaves root's own folders readable.
  const asUser = process.getuid?.() === 0 ? ["unshare", "--map-user=65534", "--map-group=65534"] : [];
  const command = (name: string, ...args: string[]) => [...asUser, join(bin, name), "-D", "data", ...args];
  if (!existsSync(join(folder, "data")))
    await promisify(execFile)(
      "env",
      command("initdb", "-U", "drover", "-A", "trust", "-E", "UTF8", "--no-sync"),
      options,
    );
  const port = await lastingPort();
  const flags = Object.entries({
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    max_connections: 300,
    ...settings,
  });
  const urlOf = (database: string) => `postgres://drover@127.0.0.1:${port}/${database}`;

  let server: Launched | undefined;
  const postgres = {
    bin,
    url: urlOf("postgres"),
    async start(): Promise<void> {
      server = launchPart(
        command("postgres", ...flags.flatMap(([name, value]) => ["-c", `${name}=${value}`])),
        options,
        "QUIT",
      );
      await server.printed(/ready to accept connections/);
    },
    /** SIGQUIT is a crash: the next start recovers from the write-ahead log. */
    async stop(signal: "SIGINT" | "SIGQUIT" = "SIGINT"): Promise<void> {
      server?.child.kill(signal);
      await server?.ended;
    },
    newDatabase: () => newDatabase(postgres.url),
    [Symbol.asyncDispose]: () => postgres.stop(),
  };
  await postgres.start();
  return postgres;
}

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** Returns the address of a new, empty database on the server at `url`. */
export async function newDatabase(url: string): Promise<string> {
  const name = `drover_${crypto.randomUUID().slice(0, 8)}`;
  const client = new pg.Client(url);
  await client.connect();
  await client.query(`create database ${name}`).finally(() => client.end());
  return new URL(name, url).href;
}

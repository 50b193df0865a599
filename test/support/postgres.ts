import { execFileSync } from "node:child_process";
import { globSync } from "node:fs";
import { dirname, join } from "node:path";
import getPort from "get-port";
import pg from "pg";
import { installProgram } from "../../src/host/install.ts";
import { launch, scratchFolder } from "./processes.ts";

/** The folder of PostgreSQL's programs: Debian's, which are not on PATH, or else conda-forge's. */
async function programs(): Promise<string> {
  const debian = () => globSync("/usr/lib/postgresql/*/bin/initdb").at(-1);
  if (!debian())
    await installProgram({ program: "pg_createcluster", apt: "postgresql" }, process.env, console.log).catch(() => {});
  return dirname(
    debian() ?? (await installProgram({ program: "initdb", conda: "postgresql" }, process.env, console.log)),
  );
}

async function programsWithPgvector(): Promise<string> {
  return dirname(
    await installProgram({ program: "initdb", conda: "postgresql", plugin: "pgvector" }, process.env, console.log),
  );
}

/** A real server on a loopback port. */
export async function startPostgres({ pgvector = false } = {}) {
  const bin = await (pgvector ? programsWithPgvector() : programs());
  const options = { cwd: scratchFolder(), env: { PATH: "/usr/bin:/bin" } };
  // PostgreSQL will not run as root. A user namespace gives it another id, and leaves root's own folders readable.
  const asUser = process.getuid?.() === 0 ? ["unshare", "--map-user=65534", "--map-group=65534"] : [];
  const command = (name: string, ...args: string[]) => [...asUser, join(bin, name), "-D", "data", ...args];
  execFileSync("env", command("initdb", "-U", "drover", "-A", "trust", "-E", "UTF8", "--no-sync"), options);
  const port = await getPort({ host: "127.0.0.1" });
  const server = launch("env", command("postgres", "-p", `${port}`, "-h", "127.0.0.1", "-k", ""), options);
  await server.printed(/ready to accept connections/);

  const urlOf = (database: string) => `postgres://drover@127.0.0.1:${port}/${database}`;
  let count = 0;
  return {
    async newDatabase(): Promise<string> {
      const name = `test_${count++}`;
      const client = new pg.Client(urlOf("postgres"));
      await client.connect();
      await client.query(`create database ${name}`).finally(() => client.end());
      return urlOf(name);
    },
    async stop(): Promise<void> {
      server.child.kill("SIGINT");
      await server.ended;
    },
  };
}

// `npm run cluster`: PostgreSQL, S3, two servers and two hands on loopback, until Ctrl-C. Nothing of it is kept.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { parseArgs } from "node:util";
import { parse } from "yaml";
import { removeTree } from "../../src/hand/cell.ts";
import { installProgram } from "../../src/host/install.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import { clusterFolder, startCluster } from "./cluster.ts";

const { values } = parseArgs({ options: { config: { type: "string" }, port: { type: "string", default: "7474" } } });
const file = values.config ?? (existsSync("drover.yaml") ? "drover.yaml" : undefined);
const config = file ? (parse(readFileSync(file, "utf8")) as object) : {};
const port = Number(values.port);
// The servers get the providers' variables. What says where data lives is this cluster's own.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => name === "DROVER_API_KEY" || !/^(DROVER|AWS)_/.test(name)),
);

/** Found out first, as the server that would say so starts only after PostgreSQL and S3 are installed. */
async function requireFreePort(): Promise<void> {
  const probe = createServer().listen(port, "127.0.0.1");
  await once(probe, "listening").catch((error: unknown) => {
    throw new Error(`${messageOf(error)}. Stop the server there, or run: npm run cluster -- --port 0`);
  });
  await once(probe.close(), "close");
}

async function run(): Promise<void> {
  await requireFreePort();
  const stop = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  await installProgram({ program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" }, process.env, console.error);
  await using started = new AsyncDisposableStack();
  const folder = started.adopt(clusterFolder(), removeTree);
  const { nodes, postgres, s3 } = started.use(await startCluster({ folder, env, config }));
  const first = await nodes.addServer([], port ? { port } : {});
  const second = await nodes.addServer();
  await Promise.all([nodes.addHand(), nodes.addHand()]);

  console.log(`
PostgreSQL  ${postgres.url}
S3          ${s3.endpoint}/${s3.bucket}
${[first, second].map(({ name, url, running }) => `${name}    ${url}, process ${running?.child.pid}`).join("\n")}
${nodes.hands.map(({ name, running }) => `${name}      process ${running?.child.pid}`).join("\n")}

  export DROVER_URL=${first.url} DROVER_API_KEY=${nodes.env.DROVER_API_KEY}

The cluster is ready. Kill any of its nodes and see the rest carry on. Ctrl-C stops it and removes its data.`);
  await stop;
}

await run().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 1;
});

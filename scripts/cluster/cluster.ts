import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Nodes, type NodesSetup } from "./nodes.ts";
import { startPostgres } from "./postgres.ts";
import { startS3 } from "./s3.ts";

export const clusterFolder = () => mkdtempSync(join(tmpdir(), "drover-cluster-"));

/** PostgreSQL and S3 in `folder`, and what adds servers and hands to them. All stop together, and the folder stays. */
export async function startCluster({ folder, env, ...setup }: Omit<NodesSetup, "env"> & Partial<NodesSetup>) {
  await using started = new AsyncDisposableStack();
  const postgres = started.use(await startPostgres(join(folder, "postgres")));
  const s3 = started.use(await startS3(join(folder, "s3")));
  const shared = { DROVER_DATABASE_URL: postgres.url, DROVER_BLOB_URL: `s3://${s3.bucket}`, ...s3.env };
  const nodes = started.use(new Nodes({ folder, env: { ...shared, ...env }, ...setup }));
  const running = started.move();
  return { postgres, s3, nodes, [Symbol.asyncDispose]: () => running.disposeAsync() };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

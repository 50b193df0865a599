import { join } from "node:path";
import { startPostgres } from "../../scripts/cluster/postgres.ts";
import { startS3 } from "../../scripts/cluster/s3.ts";
import { removeTree } from "../../src/hand/cell.ts";
import type { SharedParts } from "./cluster.ts";
import { scratchFolder } from "./processes.ts";

/** One PostgreSQL and one S3 server for all the rigs of a run. No test stops these. */
export default async function setup() {
  // Another project of this run has started them.
  if (process.env.DROVER_TEST_PARTS) return undefined;
  await using started = new AsyncDisposableStack();
  const folder = started.adopt(scratchFolder(), removeTree);
  const postgres = started.use(await startPostgres(join(folder, "postgres"), { fsync: "off" }));
  const s3 = started.use(await startS3(join(folder, "s3")));
  const { bucket, env } = s3;
  // Ctrl-C does not reach them, and vitest then leaves without a teardown.
  process.once("exit", () => void Promise.all([postgres.stop(), s3.stop()]));
  process.env.DROVER_TEST_PARTS = JSON.stringify({ postgres: postgres.url, bucket, env } satisfies SharedParts);
  const running = started.move();
  return () => running.disposeAsync();
}

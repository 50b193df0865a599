import { clusterFolder, startCluster } from "../../scripts/cluster/cluster.ts";
import type { Node, NodesSetup } from "../../scripts/cluster/nodes.ts";
import { DroverClient } from "../../src/client/index.ts";
import { removeTree } from "../../src/hand/cell.ts";
import type { BenchModel } from "../model.ts";

/** PostgreSQL and S3 with their defaults, and no node yet. */
export async function startStage(model: BenchModel, config: object = {}, serverCommand?: NodesSetup["serverCommand"]) {
  await using started = new AsyncDisposableStack();
  const folder = started.adopt(clusterFolder(), removeTree);
  const cluster = started.use(
    await startCluster({ folder, config, serverCommand, env: { ANTHROPIC_BASE_URL: model.url } }),
  );
  const running = started.move();
  return {
    ...cluster,
    clientOf: ({ url }: Node, tenant?: string) =>
      new DroverClient({ url, tenant, key: cluster.nodes.env.DROVER_API_KEY }),
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}

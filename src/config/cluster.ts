import { OperatorError } from "../protocol/errors.ts";

/** What a node of a cluster shares with the others. */
export interface Cluster {
  readonly databaseUrl: string;
  readonly blobUrl: string;
}

/** Nothing, for a server that keeps all in its own data folder. */
export function clusterOf(env: NodeJS.ProcessEnv): Cluster | undefined {
  const [databaseUrl, blobUrl] = [env.DROVER_DATABASE_URL?.trim(), env.DROVER_BLOB_URL?.trim()];
  if (!databaseUrl && !blobUrl) return undefined;
  const hasKey = !!(env.DROVER_MASTER_KEY || env.DROVER_MASTER_KEY_FILE);
  if (!databaseUrl || !blobUrl || !hasKey) {
    const given = { DROVER_DATABASE_URL: databaseUrl, DROVER_BLOB_URL: blobUrl, DROVER_MASTER_KEY: hasKey };
    const missing = Object.entries(given).flatMap(([name, value]) => (value ? [] : name));
    throw new OperatorError(`A node of a cluster also needs ${missing.join(" and ")}, the same on every node.`);
  }
  if (!/^postgres(ql)?:\/\//.test(databaseUrl))
    throw new OperatorError("DROVER_DATABASE_URL must look like postgres://USER:PASSWORD@HOST:5432/DATABASE.");
  // With a unix socket, the host is left out.
  if (!URL.canParse(databaseUrl.replace("@/", "@host/")))
    throw new OperatorError(
      "DROVER_DATABASE_URL is no valid URL. In a password, write # as %23, / as %2F and ? as %3F.",
    );
  return { databaseUrl, blobUrl };
}

import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { newDatabase } from "../../scripts/cluster/postgres.ts";
import type { S3 } from "../../scripts/cluster/s3.ts";

export interface SharedParts extends Pick<S3, "bucket" | "env"> {
  readonly postgres: string;
}

/** Whether each `ServerProcess` is a cluster. vitest.config.ts says for which tests. */
export const onCluster = process.env.DROVER_TEST_ON === "cluster";

export const sharedParts = () => JSON.parse(process.env.DROVER_TEST_PARTS ?? "") as SharedParts;

/** The variables of a new, empty cluster: a database and a prefix on the servers that the run shares. */
export async function newClusterEnv(home: string) {
  const { postgres, bucket, env } = sharedParts();
  return {
    ...env,
    DROVER_DATABASE_URL: await newDatabase(postgres),
    DROVER_BLOB_URL: `s3://${bucket}/${crypto.randomUUID()}`,
    // One file for both nodes, so that a test can rotate the key as it does on one machine.
    DROVER_MASTER_KEY_FILE: join(home, "master.key"),
    // A preview holds back whatever could begin a secret, so none may begin with a letter of the scripted replies.
    DROVER_HAND_TOKEN: `~${randomBytes(32).toString("base64")}`,
  };
}

export type ClusterEnv = Awaited<ReturnType<typeof newClusterEnv>>;

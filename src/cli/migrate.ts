import { clusterOf } from "../config/cluster.ts";
import { loadConfig } from "../config/load.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { TextGate } from "../protocol/text.ts";
import { keyAdvice, type Migrated, migrateToCluster } from "../server/migration.ts";
import { exitCodes } from "./command.ts";
import type { DataOptions } from "./options.ts";
import { note, print, printJson } from "./terminal.ts";

export async function migrate(options: DataOptions & { json?: boolean }): Promise<number> {
  const { env } = process;
  const dataFolder = dataFolderOf(options.data, env);
  if (env.DROVER_DATABASE_URL && !env.DROVER_MASTER_KEY && !env.DROVER_MASTER_KEY_FILE)
    throw new OperatorError(`DROVER_MASTER_KEY is not set. ${keyAdvice(dataFolder)}`);
  const cluster = clusterOf(env);
  if (!cluster)
    throw new OperatorError("Name the cluster with DROVER_DATABASE_URL, DROVER_BLOB_URL and DROVER_MASTER_KEY.");
  const { config } = await loadConfig(options.config, dataFolder, env);
  const voice = { say: (line: string) => note(line), report: (error: unknown) => note(messageOf(error)) };
  const setting = { dataFolder, config, env, cluster, isBrief: true, gate: new TextGate([]), ...voice };

  const migrated = await migrateToCluster(setting, cluster);
  const { rows, blobs, sandboxes, verifications, masterKeyId } = migrated;
  const damage = damageIn(migrated);
  for (const line of [...lossesIn(migrated), ...damage]) note(line, "red");
  if (options.json) {
    printJson({
      rows,
      blobs: { count: blobs.count, bytes: blobs.bytes, damaged: blobs.damaged.count },
      sandboxes: { count: sandboxes.count, on_joined_hands: sandboxes.elsewhere, left_out: sandboxes.leftOut },
      verifications,
      master_key_id: masterKeyId,
    });
  } else print(summaryOf(migrated));
  note(
    `Start the cluster's servers with these variables and the same drover.yaml. ${dataFolder} still works, but a server there would carry on the same sessions.`,
  );
  return damage.length > 0 ? exitCodes.failed : exitCodes.done;
}

function summaryOf({ rows, blobs, sandboxes, verifications }: Migrated): string {
  const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
  const checked = Object.values(verifications).map((verification) => verification.checked);
  return [
    `Moved ${rows.sessions} sessions: ${sum(Object.values(rows))} rows, ${blobs.count} blobs (${(blobs.bytes / 2 ** 20).toFixed(1)} MiB), and the files of ${sandboxes.count} sandboxes.`,
    `Counted every table, read back every blob, and checked the chains of ${sum(checked.map(({ entries }) => entries))} entries and ${sum(checked.map(({ records }) => records))} audit records.`,
  ].join("\n");
}

function lossesIn({ sandboxes: { leftOut, elsewhere } }: Migrated): string[] {
  return [
    ...leftOut.map(({ sandbox_id, session_id, what }) => `Not moved from ${sandbox_id} of ${session_id}: ${what}.`),
    ...(elsewhere > 0
      ? [`${elsewhere} sandboxes are on joined hands, and come only as of their last checkpoints.`]
      : []),
  ];
}

/** What was wrong in the data folder already. */
function damageIn({ blobs: { damaged }, verifications }: Migrated): string[] {
  return [
    ...(damaged.count > 0
      ? [`The data folder has lost ${damaged.count} blobs, such as ${damaged.first}. So has the cluster.`]
      : []),
    ...Object.entries(verifications).flatMap(([tenant, { ok }]) =>
      ok ? [] : `The tenant ${tenant} fails \`drover verify\`, in the data folder and so in the cluster.`,
    ),
  ];
}

import { legacyTask } from "../../protocol/a2a/legacy.ts";
import { artifactsOf, taskOf } from "../../protocol/a2a/task.ts";
import type { FileMetadata } from "../../protocol/files.ts";
import { newId } from "../../protocol/ids.ts";
import { hasEnded, type Invocation } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import type { PushEndpoint } from "../../protocol/webhooks.ts";
import { outputsOf } from "../invocations/invocations.ts";
import type { Reader, Transaction } from "../store.ts";
import { addBody, toEndpoint } from "./deliveries.ts";

/** A2A's push notifications, as deliveries of the outbox. */

export async function listPushes({ db }: Reader, tenant: string, invocation_id: string): Promise<PushEndpoint[]> {
  const rows = await db
    .selectFrom("webhook_endpoints")
    .select("body")
    .where((row) => row.and({ tenant, invocation_id }))
    .orderBy("created_at")
    .orderBy("id")
    .execute();
  return rows.map(({ body }) => JSON.parse(body) as PushEndpoint);
}

/** Each push is the whole task, and takes the place of any before it. So a retry never follows newer news. */
export async function pushTo(
  tx: Transaction,
  tenant: string,
  endpoints: readonly PushEndpoint[],
  invocation: Invocation,
) {
  if (endpoints.length === 0) return;
  const now = Date.now();
  const outputs = await outputsOf(tx, tenant, invocation);
  for (const { id, push } of endpoints.filter(({ enabled }) => enabled)) {
    await tx.db.deleteFrom("webhook_deliveries").where(toEndpoint({ tenant, id })).execute();
    const body = { id: newId("whe"), text: JSON.stringify(bodyOf(invocation, outputs, push)), now };
    await addBody(tx, { tenant, id }, body, limits.webhookRetryForMs);
  }
  if (!hasEnded(invocation)) return;
  await tx.db
    .updateTable("webhook_endpoints")
    .set({ expires_at: now + limits.webhookRetryForMs })
    .where((row) => row.and({ tenant, invocation_id: invocation.id }))
    .execute();
}

function bodyOf(
  invocation: Invocation,
  outputs: readonly FileMetadata[],
  { version, agent_url }: PushEndpoint["push"],
) {
  const task = { ...taskOf(invocation), artifacts: artifactsOf(invocation, outputs, agent_url) };
  return version === "0.3" ? legacyTask(task) : { task };
}

/** Those whose task has ended, and whose last push has had its time. */
export async function dropOldPushes({ db }: Transaction, now: number): Promise<void> {
  await db.deleteFrom("webhook_endpoints").where("expires_at", "<=", now).execute();
}

import { timestamp } from "../../protocol/time.ts";
import {
  busySessionsOf,
  findInstance,
  type InstanceRecord,
  liveInstances,
  saveInstance,
} from "../../store/invocations/instances.ts";
import type { Transaction } from "../../store/store.ts";
import { revoke } from "../identity/revoke.ts";
import { requireSession } from "../lookup.ts";
import type { Call } from "../route.ts";
import { submitChanges } from "../sandboxes/attach.ts";

type Terminating = Call<string, unknown, unknown>;

/** Revokes a locked instance's key and cancels its invocations. Its sessions stay, for their owner to read. */
export async function terminate(tx: Transaction, call: Terminating, record: InstanceRecord): Promise<InstanceRecord> {
  const { tenant, instance } = record;
  if (instance.terminated_at) return record;
  const terminated = { ...record, instance: { ...instance, terminated_at: timestamp(call.now) } };
  await saveInstance(tx, terminated);
  await revoke(tx, call, { tenant, id: instance.key_id });
  for (const { session_id } of await busySessionsOf(tx, tenant, [instance.id])) {
    const session = await requireSession(tx, tenant, session_id);
    if (!session.archived_at) await submitChanges(tx, session, call, [{ type: "user.interrupt" }]);
  }
  return terminated;
}

export async function terminateInstancesOf(tx: Transaction, call: Terminating, agentId: string): Promise<void> {
  for (const { instance } of await liveInstances(tx, call.tenant)) {
    const locked = instance.agent_id === agentId && (await findInstance(tx, call.tenant, "id", instance.id));
    if (locked) await terminate(tx, call, locked);
  }
}

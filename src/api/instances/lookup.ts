import { notFound } from "../../protocol/errors.ts";
import type { DeployedInstance, Instance } from "../../protocol/instance.ts";
import { busySessionsOf, findInstance, type InstanceRecord } from "../../store/invocations/instances.ts";
import type { Reader } from "../../store/store.ts";
import type { Services } from "../route.ts";

/** Given a transaction, it locks the instance. */
export async function requireInstance(
  reader: Reader,
  tenant: string,
  agentId: string,
  id: string,
): Promise<InstanceRecord> {
  const record = await findInstance(reader, tenant, "id", id);
  if (record?.instance.agent_id !== agentId) throw notFound("instance of this agent", id);
  return record;
}

/** Says of each of these how it stands now. */
export async function statusOf(
  { store, sandboxes, tenant }: Pick<Services, "store" | "sandboxes"> & { tenant: string },
  instances: readonly DeployedInstance[],
): Promise<(instance: DeployedInstance) => Instance> {
  const ids = instances.map(({ id }) => id);
  const busy = Map.groupBy(await busySessionsOf(store, tenant, ids), (row) => row.instance_id);
  const reserveOf = await sandboxes.reserves.status();
  return (instance) => {
    const { warm, error } = reserveOf({ tenant, id: instance.id });
    return {
      ...instance,
      open_invocations: busy.get(instance.id)?.length ?? 0,
      warm_sandboxes: warm,
      warm_error: error,
    };
  };
}

import { isDeepStrictEqual } from "node:util";
import type { SandboxSpec } from "../../protocol/environment.ts";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { findSandbox, type SandboxRecord, usersOf } from "../../store/sandboxes/sandboxes.ts";
import type { Reader } from "../../store/store.ts";
import { reachesSession } from "../identity/reach.ts";
import { requireSession } from "../lookup.ts";

/** A key that is limited to some agents knows of a sandbox only if it knows of all the sessions that use it. */
export async function requireSandboxInReach(reader: Reader, caller: Caller, id: string): Promise<SandboxRecord> {
  const { tenant } = caller;
  const record = await findSandbox(reader, { tenant, id });
  if (!record) throw notFound("sandbox", id);
  for (const user of caller.agentIds ? await usersOf(reader, tenant, [id]) : [])
    if (!reachesSession(caller, await requireSession(reader, tenant, user.id))) throw notFound("sandbox", id);
  return record;
}

/**
 * Whatever one session leaves running in a sandbox can use what the proxy is lent for the other. So neither may have a
 * credential that the other lacks. All its users have passed this, so its owner stands for them.
 */
export function requireShareable({ id, spec }: SandboxRecord, owner: Settings, taker: Settings): void {
  if (owner.owner.end_user !== taker.owner.end_user)
    throw new ApiError(403, `sandbox_id: the sessions that use ${id} must all have the same drover.end_user.`, {
      code: "wrong_end_user",
    });
  if (!isDeepStrictEqual(new Set(owner.vault_ids), new Set(taker.vault_ids)))
    throw invalid(`sandbox_id: the sessions that use ${id} must all have the same vault_ids`);
  if (owner.repositories.length > 0 || taker.repositories.length > 0)
    throw invalid("sandbox_id: a session with a repository shares no sandbox, as the other could use its token");
  requireSameStores(spec, taker);
}

/** A sandbox shows its first session's memory stores. No other session may gain by that what it was not given. */
function requireSameStores({ stores }: SandboxSpec, taker: Settings): void {
  for (const { id, writable } of stores) {
    const own = taker.stores.find((store) => store.memory_store_id === id);
    if (!own || (writable && own.access !== "read_write"))
      throw invalid(
        `sandbox_id: that sandbox shows memory store ${id}${writable ? ", writable" : ""}, so this session must have it too`,
      );
  }
}

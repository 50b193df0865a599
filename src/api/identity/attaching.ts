import { ApiError } from "../../protocol/errors.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { Reader } from "../../store/store.ts";
import { requireMemoryStore } from "../lookup.ts";
import { requireFileInReach, requireScope } from "./reach.ts";

/** A session can be told to read out or change what it is given. So it is given only what its key and its end user may have. */

/** What has no end user is the tenant's, and anyone may use it. The refusal does not say whose it is. */
export function requireEndUser(owner: string | null, user: string | null, thing: string): void {
  if (owner === null || owner === user) return;
  const whose = user === null ? "an end user, and drover.end_user names none" : "another end user";
  throw new ApiError(403, `${thing} belongs to ${whose}.`, { code: "wrong_end_user" });
}

export async function requireAttachableFile(
  reader: Reader,
  caller: Caller,
  endUser: string | null,
  id: string,
): Promise<void> {
  requireScope(caller, "files:read", "Giving a session a file");
  const { session } = await requireFileInReach(reader, caller, id);
  requireEndUser(session?.end_user ?? null, endUser, `File ${id}`);
}

export async function requireAttachable(
  reader: Reader,
  caller: Caller,
  endUser: string | null,
  resources: readonly ResourceParams[],
): Promise<void> {
  for (const resource of resources) {
    if (resource.type === "file") await requireAttachableFile(reader, caller, endUser, resource.file_id);
    if (resource.type !== "memory_store") continue;
    if (resource.access === "read_only") requireScope(caller, "memory:read", "Attaching a memory store");
    else requireScope(caller, "memory:write", "Attaching a writable memory store");
    const { id, drover } = await requireMemoryStore(reader, caller.tenant, resource.memory_store_id);
    requireEndUser(drover.end_user, endUser, `Memory store ${id}`);
  }
}

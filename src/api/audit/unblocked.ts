import { ApiError } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { Blocks } from "../../store/identity/blocks.ts";

/** Refuses what would set a blocked session, agent or key to work. `action` follows "Cannot". */
export function requireUnblocked(
  blocks: Blocks,
  { tenant, id, settings: { agent, owner } }: SessionRef & { readonly settings: Pick<Settings, "agent" | "owner"> },
  action: string,
): void {
  const reason = blocks.against({ tenant, session: id, agent: agent.id, key: owner.key_id });
  if (reason) throw new ApiError(403, `Cannot ${action}: ${reason}.`);
}

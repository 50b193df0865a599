import type { ScreenedSkill } from "../../interceptors/skills.ts";
import type { SessionAgent, ThreadAgent } from "../../protocol/agent.ts";
import type { Change } from "../../protocol/entries.ts";
import { ApiError } from "../../protocol/errors.ts";
import { mapMembers } from "../../protocol/multiagent.ts";
import type { TextGate } from "../../protocol/text.ts";
import { agentKey, agentsOf } from "../../session/threads/common.ts";
import { fieldOf } from "../managed/soundness.ts";
import type { Services } from "../route.ts";
import { folderOf, requireVersions } from "./versions.ts";

export function requireAllowed(screened: ScreenedSkill, field: string): ScreenedSkill {
  if (screened.blocks) throw new ApiError(400, `${field}: ${screened.warning?.message}`, { code: "skill_blocked" });
  return screened;
}

/**
 * Scans the skills of a new session under today's rules and policy, before its transaction opens. `agent` is the one
 * to mount: it names the very versions that were scanned, though a newer one may have come since.
 */
export async function screenSkills(
  { store, interceptors, gate, tenant }: Pick<Services, "store" | "interceptors"> & { gate: TextGate; tenant: string },
  root: SessionAgent,
): Promise<{ agent: SessionAgent; warnings: Change[] }> {
  const warnings = new Map<string, Change>();
  const pins = new Map<string, SessionAgent["skills"]>();
  for (const agent of agentsOf(root)) {
    const versions = await requireVersions(store, tenant, agent.skills);
    for (const version of versions) {
      const { name, digest } = version;
      const read = async () =>
        (await import("./bundle.ts")).unpack(await store.blobs.get(folderOf(tenant, version), digest));
      const screened = await interceptors.screenSkill({ session: { tenant } }, { name, digest, read });
      const { warning } = requireAllowed(gate.clean(screened), `${fieldOf(root, agent)}.skills`);
      if (warning) warnings.set(version.id, { type: "session.warned", warning });
    }
    pins.set(
      agentKey(agent),
      versions.map(({ skill_id, id }) => ({ type: "custom", skill_id, version: id })),
    );
  }
  const pinned = (agent: ThreadAgent): ThreadAgent => ({ ...agent, skills: pins.get(agentKey(agent)) ?? [] });
  return {
    agent: { ...pinned(root), multiagent: mapMembers(root.multiagent, pinned) },
    warnings: [...warnings.values()],
  };
}

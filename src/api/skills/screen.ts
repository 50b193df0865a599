import type { ScreenedSkill } from "../../interceptors/skills.ts";
import type { SessionAgent } from "../../protocol/agent.ts";
import type { Change } from "../../protocol/entries.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { TextGate } from "../../protocol/text.ts";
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
  agent: SessionAgent,
): Promise<{ agent: SessionAgent; warnings: Change[] }> {
  const versions = await requireVersions(store, tenant, agent.skills);
  const warnings: Change[] = [];
  for (const version of versions) {
    const { name, digest } = version;
    const read = async () =>
      (await import("./bundle.ts")).unpack(await store.blobs.get(folderOf(tenant, version), digest));
    const screened = await interceptors.screenSkill({ session: { tenant } }, { name, digest, read });
    const { warning } = requireAllowed(gate.clean(screened), "agent.skills");
    if (warning) warnings.push({ type: "session.warned", warning });
  }
  const skills = versions.map(({ skill_id, id }) => ({ type: "custom" as const, skill_id, version: id }));
  return { agent: { ...agent, skills }, warnings };
}

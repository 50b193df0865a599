import type { BlobFolder } from "../../blobs/blobs.ts";
import type { ThreadAgent } from "../../protocol/agent.ts";
import { invalid, notFound } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { type MountedSkill, type SkillReference, type StoredSkill, skillsPath } from "../../protocol/skills.ts";
import { agentKey } from "../../session/threads/common.ts";
import { findResource } from "../../store/catalog.ts";
import { blobFolderOf } from "../../store/log.ts";
import type { Reader, Transaction } from "../../store/store.ts";

export type StoredVersion = StoredSkill["versions"][number];

export async function requireSkill(reader: Reader, tenant: string, id: string): Promise<StoredSkill> {
  const skill = await findResource(reader, "skills", tenant, id);
  if (!skill) throw notFound("skill", id);
  return skill;
}

export function requireVersion({ versions }: StoredSkill, id: string): StoredVersion {
  const version = id === "latest" ? versions.at(-1) : versions.find((each) => each.id === id);
  if (!version) throw notFound("version of this skill", id);
  return version;
}

export function folderOf(tenant: string, { skill_id, id }: Pick<StoredVersion, "skill_id" | "id">): BlobFolder {
  return [tenant, "skills", skill_id, id];
}

export async function requireVersions(
  reader: Reader,
  tenant: string,
  references: readonly SkillReference[],
): Promise<StoredVersion[]> {
  const versions: StoredVersion[] = [];
  for (const reference of references) {
    const version = requireVersion(await requireSkill(reader, tenant, reference.skill_id), reference.version);
    if (versions.some(({ name }) => name === version.name)) throw invalid(`skills: two are named ${version.name}`);
    versions.push(version);
  }
  return versions;
}

/** A session takes its own copies, so that it keeps the versions that it began with, whatever becomes of them. */
export async function mountSkills(
  tx: Transaction,
  session: SessionRef,
  agents: readonly ThreadAgent[],
): Promise<MountedSkill[]> {
  const mounted = new Map<string, MountedSkill>();
  for (const agent of agents) {
    for (const version of await requireVersions(tx, session.tenant, agent.skills)) {
      const { id, name, description, digest } = version;
      const known = mounted.get(id);
      if (!known) await tx.blobs.copy(folderOf(session.tenant, version), blobFolderOf(session), digest);
      const namesakes = [...mounted.values()].filter((other) => other.name === name).length;
      const folder = namesakes > 0 ? `${skillsPath}-${namesakes + 1}` : undefined;
      const skill = known ?? { name, description, digest, agents: [], folder };
      mounted.set(id, { ...skill, agents: [...skill.agents, agentKey(agent)] });
    }
  }
  return [...mounted.values()];
}

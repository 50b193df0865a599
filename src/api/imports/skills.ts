import { invalid } from "../../protocol/errors.ts";
import type { Imported } from "../../protocol/imports.ts";
import { limits } from "../../protocol/limits.ts";
import { findResource, saveResource } from "../../store/catalog.ts";
import type { Transaction } from "../../store/store.ts";
import { noteNewSkill } from "../invocations/published.ts";
import type { StoredVersion } from "../skills/versions.ts";

/** It takes its place among the others by its age, so an old one never becomes the latest. */
export async function importSkillVersion(
  tx: Transaction,
  tenant: string,
  version: StoredVersion,
  label?: string,
): Promise<Omit<Imported, "type">> {
  const { id, skill_id, name } = version;
  const here = await findResource(tx, "skills", tenant, skill_id);
  const others = here?.versions ?? [];
  if (others.some((each) => each.id === id)) return { outcome: "unchanged", left_out: [] };
  if (others.some((each) => each.name !== name)) throw invalid(`SKILL.md: the skill's name is not ${name}`);
  if (others.length >= limits.skillVersionsMax) throw invalid(`The skill has ${limits.skillVersionsMax} versions.`);
  const versions = [version, ...others].toSorted((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  const { created_at } = versions[0] ?? version;
  const display_name = here?.display_name ?? (label || name);
  await saveResource(tx, "skills", tenant, { id: skill_id, display_name, versions, created_at, archived_at: null });
  if (versions.at(-1) === version) await noteNewSkill(tx, tenant, skill_id);
  return { outcome: here ? "extended" : "added", left_out: [] };
}

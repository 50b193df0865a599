import { z } from "zod";
import { DroverError } from "../../client/errors.ts";
import { id } from "./convert.ts";
import { type Copying, joined, type Outcome, reasonFor } from "./copying.ts";
import { Unavailable } from "./source.ts";

/** Older servers say `display_title`, and call a version by a `version` that is not its id. */
const skill = z.object({ id, display_name: z.string().nullish(), display_title: z.string().nullish() });
const versions = z.array(z.object({ id, version: id.optional(), name: z.string(), created_at: z.string() }));

/** A version that is here now, or would be after a real run. */
export interface SkillVersion {
  readonly skill_id: string;
  readonly version_id: string;
  readonly name: string;
  readonly alias: string;
}

export async function copySkill(copying: Copying, shown: unknown, arrived: SkillVersion[]): Promise<Outcome> {
  const { source, client, dry_run } = copying;
  const { id: skill_id, display_name, display_title } = source.read(skill, shown, "skill");
  const path = `/v1/skills/${skill_id}/versions`;
  const newestFirst = source
    .read(versions, await source.list(path), "list of versions")
    .toSorted((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
  if (newestFirst.length === 0) throw new Unavailable("it has no version");
  const here = await Array.fromAsync(client.list("/v1/skills/:skill/versions", { params: { skill: skill_id } })).catch(
    (error: unknown) => (error instanceof DroverError && error.status === 404 ? [] : Promise.reject(error)),
  );

  const parts: Outcome[] = [];
  for (const { id: version_id, version: alias = version_id, name, created_at } of newestFirst) {
    try {
      if (!here.some((each) => each.id === version_id)) {
        const body = new FormData();
        const fields = { skill_id, version_id, created_at, display_name: display_name ?? display_title ?? "", dry_run };
        for (const [key, value] of Object.entries(fields)) body.set(key, `${value}`);
        body.set("archive", new File([await source.bytes(`${path}/${alias}/content`)], `${name}.zip`));
        parts.push(await client.post("/drover/v1/imports/skill_versions", { body }));
      }
      arrived.push({ skill_id, version_id, name, alias });
    } catch (error) {
      // Without the latest, an older one would take its place.
      if (version_id === newestFirst[0]?.id) throw error;
      parts.push({ outcome: "unchanged", left_out: [`version ${alias}: ${reasonFor(error)}`] });
    }
  }
  return joined(parts);
}

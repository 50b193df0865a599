import { z } from "zod";
import { invalid } from "../../protocol/errors.ts";
import type { FormFile } from "../../protocol/files.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { type Skill, type StoredSkill, skillCreate, skillVersionCreate } from "../../protocol/skills.ts";
import { deleteResource, listResources, saveResource } from "../../store/catalog.ts";
import type { Transaction } from "../../store/store.ts";
import { download } from "../download.ts";
import { timestamp } from "../managed/normalise.ts";
import { byAgeQuery, cursor, encodeCursor, pageByAge, pageSize } from "../query.ts";
import { route } from "../route.ts";
import { folderOf, requireSkill, requireVersion, type StoredVersion } from "./versions.ts";

/** The older SDKs name their beta, and expect other fields. */
function skillView(stored: StoredSkill, { request }: { request: Request }) {
  const { id, display_name, created_at } = stored;
  const latest = requireVersion(stored, "latest");
  const common = { type: "skill", id, created_at, updated_at: latest.created_at } as const;
  if (request.headers.get("anthropic-beta")?.includes("skills-2025-10-02")) {
    return { ...common, display_title: display_name, latest_version: latest.id, source: "custom" };
  }
  return { ...common, display_name, latest_version_id: latest.id, source: { type: "custom" } } satisfies Skill;
}

/** `version` and `directory` are for the older SDKs. */
function versionView({ digest: _digest, ...version }: StoredVersion) {
  return { ...version, version: version.id, directory: version.name };
}

async function addVersion(
  tx: Transaction,
  { tenant, now }: { tenant: string; now: number },
  skill: StoredSkill,
  files: readonly FormFile[],
) {
  const { name, description, zip } = (await import("./bundle.ts")).bundleOf(files);
  const [first] = skill.versions;
  if (first && first.name !== name)
    throw invalid(`SKILL.md: the skill's name is ${first.name}, and cannot become ${name}`);
  if (skill.versions.length >= limits.skillVersionsMax)
    throw invalid(`The skill has ${limits.skillVersionsMax} versions. Delete some.`);
  const ids = { id: newId("skillver"), skill_id: skill.id };
  const digest = await tx.blobs.put(folderOf(tenant, ids), zip);
  const version: StoredVersion = {
    type: "skill_version",
    ...ids,
    name,
    description,
    created_at: timestamp(now),
    digest,
  };
  const changed = { ...skill, display_name: skill.display_name || name, versions: [...skill.versions, version] };
  await saveResource(tx, "skills", tenant, changed);
  return changed;
}

export const skillRoutes = [
  route({
    method: "POST",
    path: "/v1/skills",
    form: true,
    body: skillCreate,
    async change(call, tx) {
      const { files, display_title = "", display_name = display_title } = call.body;
      const empty = {
        id: newId("skill"),
        display_name,
        versions: [],
        created_at: timestamp(call.now),
        archived_at: null,
      };
      return skillView(await addVersion(tx, call, empty, files), call.raw);
    },
  }),
  route({
    method: "GET",
    path: "/v1/skills",
    query: byAgeQuery.extend({ source: z.enum(["custom", "anthropic"]).optional() }),
    handle: ({ store, tenant, query, raw }) =>
      pageByAge(query, async (listing) =>
        query.source === "anthropic"
          ? []
          : (await listResources(store, "skills", tenant, listing)).map((skill) => skillView(skill, raw)),
      ),
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill",
    handle: async ({ store, tenant, params, raw }) => skillView(await requireSkill(store, tenant, params.skill), raw),
  }),
  route({
    method: "DELETE",
    path: "/v1/skills/:skill",
    async change({ tenant, params }, tx) {
      const { id } = await requireSkill(tx, tenant, params.skill);
      await tx.blobs.removeFolder([tenant, "skills", id]);
      await deleteResource(tx, "skills", tenant, id);
      return { type: "skill_deleted", id, skill_id: id };
    },
  }),
  route({
    method: "POST",
    path: "/v1/skills/:skill/versions",
    form: true,
    body: skillVersionCreate,
    async change(call, tx) {
      const skill = await requireSkill(tx, call.tenant, call.params.skill);
      return versionView(requireVersion(await addVersion(tx, call, skill, call.body.files), "latest"));
    },
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill/versions",
    query: z.strictObject({ limit: pageSize(limits.eventPageSizeMax, 20), page: cursor({ before: z.int32().min(0) }) }),
    async handle({ store, tenant, params, query: { limit, page } }) {
      const older = (await requireSkill(store, tenant, params.skill)).versions.slice(0, page?.before);
      const before = older.length - limit;
      return {
        data: older.slice(-limit).reverse().map(versionView),
        next_page: before > 0 ? encodeCursor({ before }) : null,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill/versions/:version",
    handle: async ({ store, tenant, params }) =>
      versionView(requireVersion(await requireSkill(store, tenant, params.skill), params.version)),
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill/versions/:version/content",
    async handle({ store, tenant, params }) {
      const version = requireVersion(await requireSkill(store, tenant, params.skill), params.version);
      return download(
        await store.blobs.get(folderOf(tenant, version), version.digest),
        `${version.name}.zip`,
        "application/zip",
      );
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/skills/:skill/versions/:version",
    async change({ tenant, params }, tx) {
      const skill = await requireSkill(tx, tenant, params.skill);
      const version = requireVersion(skill, params.version);
      if (skill.versions.length === 1) throw invalid("A skill keeps at least one version. Delete the skill instead.");
      await tx.blobs.removeFolder(folderOf(tenant, version));
      await saveResource(tx, "skills", tenant, {
        ...skill,
        versions: skill.versions.filter((each) => each !== version),
      });
      return { type: "skill_version_deleted", id: version.id, skill_version_id: version.id };
    },
  }),
];

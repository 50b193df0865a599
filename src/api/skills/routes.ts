import { z } from "zod";
import type { BlobFolder } from "../../blobs/blobs.ts";
import { invalid } from "../../protocol/errors.ts";
import type { FormFile } from "../../protocol/files.ts";
import { newId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { type Skill, type StoredSkill, skillCreate, skillVersionCreate } from "../../protocol/skills.ts";
import { timestamp } from "../../protocol/time.ts";
import { deleteResource, listResources, saveResource } from "../../store/catalog.ts";
import { type StagedFolder, stageFolder } from "../../store/staged-folders.ts";
import type { Transaction } from "../../store/store.ts";
import { download } from "../download.ts";
import { noteNewSkill } from "../invocations/published.ts";
import { byAgeQuery, cursor, encodeCursor, pageByAge, pageSize } from "../query.ts";
import { type Call, route } from "../route.ts";
import { checkUpload } from "./upload.ts";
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

/** `version` and `directory` are for the older SDKs. A version from before there was a scan has null for its findings. */
function versionView({ digest: _digest, size_bytes: _size, findings, ...version }: StoredVersion) {
  return { ...version, version: version.id, directory: version.name, drover: { findings: findings ?? null } };
}

/** Checks an upload, and stores it as a version that no skill has yet. `newFolder` is the folder that is new with it. */
async function writeVersion(
  call: Call<string, unknown, { files: FormFile[] }>,
  skill_id: string,
  newFolder: (ids: Pick<StoredVersion, "id" | "skill_id">) => BlobFolder,
): Promise<{ version: StoredVersion; staged: StagedFolder }> {
  const { zip, ...about } = await checkUpload(call, call.body.files);
  const ids = { id: newId("skillver"), skill_id };
  const staged = await stageFolder(call.store, newFolder(ids));
  const digest = await call.store.blobs.put(folderOf(call.tenant, ids), zip);
  return { version: { type: "skill_version", ...ids, ...about, created_at: timestamp(call.now), digest }, staged };
}

async function addVersion(tx: Transaction, tenant: string, version: StoredVersion): Promise<void> {
  const skill = await requireSkill(tx, tenant, version.skill_id);
  const { name } = requireVersion(skill, "latest");
  if (name !== version.name) throw invalid(`SKILL.md: the skill's name is ${name}, and cannot become ${version.name}`);
  if (skill.versions.length >= limits.skillVersionsMax)
    throw invalid(`The skill has ${limits.skillVersionsMax} versions. Delete some.`);
  await saveResource(tx, "skills", tenant, { ...skill, versions: [...skill.versions, version] });
  await noteNewSkill(tx, tenant, skill.id);
}

export const skillRoutes = [
  route({
    method: "POST",
    path: "/v1/skills",
    summary: "Upload a skill",
    form: true,
    body: skillCreate,
    async stage(call) {
      const { tenant, body } = call;
      const id = newId("skill");
      const { version, staged } = await writeVersion(call, id, () => [tenant, "skills", id]);
      const display_name = body.display_name || body.display_title || version.name;
      const skill = { id, display_name, versions: [version], created_at: version.created_at, archived_at: null };
      return {
        discard: (tx) => staged.discard(tx),
        async change(tx) {
          await staged.keep(tx);
          await saveResource(tx, "skills", tenant, skill);
          return skillView(skill, call.raw);
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/skills",
    summary: "List skills",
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
    summary: "Get a skill",
    handle: async ({ store, tenant, params, raw }) => skillView(await requireSkill(store, tenant, params.skill), raw),
  }),
  route({
    method: "DELETE",
    path: "/v1/skills/:skill",
    summary: "Delete a skill",
    async change({ tenant, params }, tx) {
      const { id } = await requireSkill(tx, tenant, params.skill);
      await tx.blobs.removeFolder([tenant, "skills", id]);
      await deleteResource(tx, "skills", tenant, id);
      await noteNewSkill(tx, tenant, id);
      return { type: "skill_deleted", id, skill_id: id };
    },
  }),
  route({
    method: "POST",
    path: "/v1/skills/:skill/versions",
    summary: "Upload a new version of a skill",
    form: true,
    body: skillVersionCreate,
    async stage(call) {
      const { store, tenant, params } = call;
      const { id } = await requireSkill(store, tenant, params.skill);
      const { version, staged } = await writeVersion(call, id, (ids) => folderOf(tenant, ids));
      return {
        discard: (tx) => staged.discard(tx),
        async change(tx) {
          await staged.keep(tx);
          await addVersion(tx, tenant, version);
          return versionView(version);
        },
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill/versions",
    summary: "List a skill's versions",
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
    summary: "Get a version of a skill",
    handle: async ({ store, tenant, params }) =>
      versionView(requireVersion(await requireSkill(store, tenant, params.skill), params.version)),
  }),
  route({
    method: "GET",
    path: "/v1/skills/:skill/versions/:version/content",
    summary: "Download a version of a skill",
    produces: "application/zip",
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
    summary: "Delete a version of a skill",
    async change({ tenant, params }, tx) {
      const skill = await requireSkill(tx, tenant, params.skill);
      const version = requireVersion(skill, params.version);
      if (skill.versions.length === 1) throw invalid("A skill keeps at least one version. Delete the skill instead.");
      await tx.blobs.removeFolder(folderOf(tenant, version));
      if (version === skill.versions.at(-1)) await noteNewSkill(tx, tenant, skill.id);
      await saveResource(tx, "skills", tenant, {
        ...skill,
        versions: skill.versions.filter((each) => each !== version),
      });
      return { type: "skill_version_deleted", id: version.id, skill_version_id: version.id };
    },
  }),
];

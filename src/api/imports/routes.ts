import { digestOf } from "../../blobs/blobs.ts";
import {
  agentImport,
  environmentImport,
  type Imported,
  memoryStoreImport,
  skillVersionImport,
} from "../../protocol/imports.ts";
import { appendRecords } from "../../store/audit/trail.ts";
import { findResource, saveResource } from "../../store/catalog.ts";
import { lockName } from "../../store/locks.ts";
import { attempt, rehearse } from "../../store/savepoint.ts";
import { stageFolderIn } from "../../store/staged-folders.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { newEnvironment, requireWorkable } from "../managed/environments.ts";
import { type Call, route } from "../route.ts";
import { checkUpload } from "../skills/upload.ts";
import { folderOf } from "../skills/versions.ts";
import { importAgent } from "./agents.ts";
import { isAlike } from "./alike.ts";
import { importMemoryStore } from "./memory.ts";
import { importSkillVersion } from "./skills.ts";

/** Each adds what is missing and overwrites nothing, so it is safe to repeat. A dry run does the same, and is undone. */

function importing(
  outer: Transaction,
  { tenant, actor, now, body, raw }: Call<string, unknown, { dry_run?: boolean }>,
  subject: string,
  work: (tx: Transaction) => Promise<Omit<Imported, "type">>,
): Promise<Imported> {
  return (body.dry_run ? rehearse : attempt)(outer, async (tx) => {
    // What is missing has no row to lock.
    await lockName(tx, "imports", tenant);
    const done = await work(tx);
    const detail = { route: `POST ${new URL(raw.request.url).pathname}` };
    if (done.outcome === "added" || done.outcome === "extended")
      await appendRecords(tx, tenant, [{ type: "api.changed", at: now, actor, subject, outcome: "200", detail }]);
    return { type: "import", ...done };
  });
}

export const importRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/imports/environments",
    summary: "Add an environment of another server's, under its id",
    body: environmentImport,
    change: (call, outer) =>
      importing(outer, call, call.body.id, async (tx) => {
        const { id, created_at, updated_at, archived_at } = call.body;
        const environment = { ...newEnvironment(call.body, call.now), id, created_at, updated_at, archived_at };
        const here = await findResource(tx, "environments", call.tenant, id);
        if (here) return { outcome: isAlike(here, environment) ? "unchanged" : "differs", left_out: [] };
        await requireWorkable(tx, call, environment);
        await saveResource(tx, "environments", call.tenant, environment);
        return { outcome: "added", left_out: [] };
      }),
  }),
  route({
    method: "POST",
    path: "/drover/v1/imports/memory_stores",
    summary: "Add a memory store of another server's, or more of its memories, under their ids",
    body: memoryStoreImport,
    change: (call, outer) => importing(outer, call, call.body.id, (tx) => importMemoryStore(tx, call, call.body)),
  }),
  route({
    method: "POST",
    path: "/drover/v1/imports/skill_versions",
    summary: "Add a version of a skill of another server's, under their ids",
    form: true,
    body: skillVersionImport,
    async stage(call) {
      const { store, tenant, body } = call;
      const { zip, ...about } = await checkUpload(call, [body.archive]);
      const { skill_id, version_id: id, created_at, dry_run } = body;
      const version = { type: "skill_version", id, skill_id, ...about, created_at, digest: digestOf(zip) } as const;
      const folder = folderOf(tenant, version);
      const isMissing = async (reader: Reader) =>
        !(await findResource(reader, "skills", tenant, skill_id))?.versions.some((each) => each.id === id);
      const staged = await store.transaction(async (tx) => {
        await lockName(tx, "imports", tenant);
        return !dry_run && (await isMissing(tx)) ? stageFolderIn(tx, folder) : undefined;
      });
      if (staged) await store.blobs.put(folder, zip);
      return {
        change: (outer) =>
          importing(outer, call, skill_id, async (tx) => {
            await staged?.keep(tx);
            return importSkillVersion(tx, tenant, version, body.display_name);
          }),
        async discard() {
          // The folder is named by the ids, so another import of the same may have put it to use.
          if (await isMissing(store)) await staged?.discard();
        },
      };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/imports/agents",
    summary: "Add an agent of another server's, or its newer versions, under its id",
    body: agentImport,
    change: (call, outer) =>
      importing(outer, call, call.body.id, async (tx) => {
        const { tenant, body } = call;
        for (const { version_id: id, ...about } of body.assumed?.skill_versions ?? []) {
          const standIn = { type: "skill_version", id, ...about, description: "", digest: "" } as const;
          await importSkillVersion(tx, tenant, { ...standIn, created_at: body.created_at });
        }
        for (const member of body.assumed?.agents ?? []) await importAgent(tx, call, member);
        return importAgent(tx, call, body);
      }),
  }),
];

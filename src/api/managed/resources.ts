import type { SessionAgent } from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import { type FileResourceParams, type MountedFile, overlap, uploadsPath } from "../../protocol/files.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { MountedStore, ResourceParams } from "../../protocol/session.ts";
import type { Settings } from "../../protocol/settings.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { readsFiles } from "../../session/tools/declared.ts";
import { copyContent, insertFile } from "../../store/files.ts";
import type { Transaction } from "../../store/store.ts";
import { requireDownloadable } from "../files/lookup.ts";
import { requireMemoryStore } from "../lookup.ts";
import { mountSkills } from "../skills/versions.ts";
import { fieldOf } from "./soundness.ts";

/** Gives each store its place in the sandbox. Stores whose names come to the same are numbered. */
export async function mountStores(
  tx: Transaction,
  tenant: string,
  resources: readonly ResourceParams[],
): Promise<MountedStore[]> {
  const mounted: MountedStore[] = [];
  for (const [index, resource] of resources.entries()) {
    if (resource.type !== "memory_store") continue;
    if (mounted.length === limits.storesPerSessionMax)
      throw invalid(`resources: holds over ${limits.storesPerSessionMax} memory stores`);
    const { memory_store_id, access, instructions } = resource;
    const { id, name, description, archived_at } = await requireMemoryStore(tx, tenant, memory_store_id);
    if (archived_at) throw invalid(`resources[${index}]: memory store ${id} is archived`, "memory_store_archived");
    if (mounted.some((other) => other.memory_store_id === id))
      throw invalid(`resources[${index}]: names ${id} a second time`);
    const slug =
      name
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, "-")
        .slice(0, 200)
        .replace(/^-|-$/g, "") || "store";
    let mount_path = `/mnt/memory/${slug}`;
    for (let n = 2; mounted.some((other) => other.mount_path === mount_path); n++)
      mount_path = `/mnt/memory/${slug}-${n}`;
    mounted.push({
      type: "memory_store",
      memory_store_id: id,
      access: access ?? "read_write",
      name,
      description,
      instructions: instructions ?? null,
      mount_path,
    });
  }
  return mounted;
}

/** The session gets a copy of the file, with an id of its own, so that the upload can be deleted. */
export async function mountFile(
  tx: Transaction,
  session: SessionRef,
  mounted: readonly MountedFile[],
  params: FileResourceParams,
  now: number,
): Promise<MountedFile> {
  const { tenant } = session;
  if (mounted.length >= limits.filesPerSessionMax)
    throw invalid(`resources: a session can have had ${limits.filesPerSessionMax} files at most`);
  const original = await requireDownloadable(tx, tenant, params.file_id);
  const mount_path = `${uploadsPath}/${params.mount_path ?? original.metadata.id}`;
  const other = presentFiles(mounted).find(({ resource }) => overlap(resource.mount_path, mount_path));
  if (other) throw invalid(`mount_path: ${mount_path} conflicts with ${other.resource.mount_path}`);

  const copy = await copyContent(tx, original, session.id, now);
  await insertFile(tx, copy);
  const { id: file_id, created_at } = copy.metadata;
  return {
    resource: { type: "file", id: newId("sesrsc"), file_id, mount_path, created_at, updated_at: created_at },
    digest: copy.digest,
    copied_from: original.metadata.id,
  };
}

export function presentFiles(files: readonly MountedFile[]): MountedFile[] {
  return files.filter(({ removed }) => !removed);
}

export function resourcesOf({ stores, files, repositories }: Settings) {
  return [...stores, ...repositories, ...presentFiles(files).map(({ resource }) => resource)];
}

/** All that a new session's sandbox is to show. */
export async function mountAll(
  tx: Transaction,
  session: SessionRef,
  agent: SessionAgent,
  resources: readonly ResourceParams[],
  now: number,
) {
  const stores = await mountStores(tx, session.tenant, resources);
  const files: MountedFile[] = [];
  for (const resource of resources)
    if (resource.type === "file") files.push(await mountFile(tx, session, files, resource, now));
  for (const each of agentsOf(agent))
    if (each.skills.length > 0 && !readsFiles({ agent: each }))
      throw invalid(`${fieldOf(agent, each)}: has skills, and neither bash nor read to open them with`);
  return { stores, files, skills: await mountSkills(tx, session, agentsOf(agent)) };
}

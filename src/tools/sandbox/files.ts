import { posix } from "node:path";
import { artifactsPath } from "../../protocol/delegation.ts";
import { describeProblem } from "../../protocol/errors.ts";
import { innerPath, outputsPath } from "../../protocol/files.ts";
import type { HandResults } from "../../protocol/hand.ts";
import type { Settings } from "../../protocol/settings.ts";
import { skillsPath } from "../../protocol/skills.ts";
import { marksFrom } from "../../protocol/trust.ts";
import { sessionMount } from "../../sandboxes/mounts.ts";
import type { SessionState } from "../../session/state.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import { setOutput, writeContent } from "../../store/files.ts";
import { blobFolderOf } from "../../store/log.ts";
import { collectChanges, type Syncing } from "./syncing.ts";

const inMount = (path: string) => posix.relative(sessionMount, path);

/** Each resource is a source of its own, at version 1 while it is there and 2 once it has been removed. */
export async function deliverUploads({ store, mounts, session }: Syncing, settings: Settings): Promise<void> {
  for (const { resource, digest, removed } of settings.files) {
    const version = removed ? 2 : 1;
    if (mounts.versionOf(resource.id) >= version) continue;
    const content = removed ? null : await store.blobs.get(blobFolderOf(session), digest);
    await mounts.deliver({
      mount: sessionMount,
      source: resource.id,
      version,
      files: [{ path: inMount(resource.mount_path), content }],
      marks: removed ? [] : marksFrom("file", resource.mount_path, stanceOf(settings).trusted),
    });
  }
}

/** The list only grows for as long as a sandbox lasts, so its length is the version. */
export async function deliverArtifacts(syncing: Syncing, artifacts: SessionState["artifacts"]): Promise<void> {
  const { store, mounts, session } = syncing;
  for (const [index, { path, digest, marks = [] }] of artifacts.entries()) {
    if (index < mounts.versionOf(artifactsPath)) continue;
    const files = [{ path: inMount(path), content: await store.blobs.get(blobFolderOf(session), digest) }];
    await mounts.deliver({ mount: sessionMount, source: artifactsPath, version: index + 1, files, marks: [...marks] });
  }
}

export async function deliverSkills({ store, mounts, session }: Syncing, { skills }: Settings): Promise<void> {
  if (skills.length === 0 || mounts.versionOf(skillsPath) > 0) return;
  const { unzipSync } = await import("fflate");
  async function* files() {
    for (const { digest, folder = skillsPath } of skills) {
      for (const [path, bytes] of Object.entries(unzipSync(await store.blobs.get(blobFolderOf(session), digest)))) {
        yield { path: inMount(`${folder}/${path}`), content: Buffer.from(bytes) };
      }
    }
  }
  await mounts.deliver({ mount: sessionMount, source: skillsPath, version: 1, files: files() });
}

/** Makes files of the API of what the agent has put in its outputs. Returns what it should know of any that were not saved. */
export function collectOutputs(syncing: Syncing): Promise<string[]> {
  return collectChanges(syncing, outputsPath, async (changes) => {
    const refusals: string[] = [];
    for (const change of changes) {
      const { error } = innerPath.safeParse(change.path);
      const problem = change.problem ?? (error && describeProblem(error, "its path"));
      if (problem) refusals.push(`${outputsPath}/${change.path} cannot be offered for download: ${problem}`);
      await save(syncing, problem ? { path: change.path, digest: null } : change);
    }
    const settled = changes.map(({ path, digest }) => ({ path, digest }));
    await syncing.mounts.deliver({ mount: outputsPath, source: outputsPath, version: 0, files: [], settled });
    return refusals;
  });
}

async function save({ store, session }: Syncing, { path, data }: HandResults["changes"][number]): Promise<void> {
  const mime_type = (await import("mime")).default.getType(path) ?? "application/octet-stream";
  const about = { tenant: session.tenant, sessionId: session.id, filename: path, mime_type, now: Date.now() };
  const file =
    data === undefined ? null : await writeContent(store, { ...about, content: Buffer.from(data, "base64") });
  await store.transaction((tx) => setOutput(tx, session, path, file));
}

import type { BundleFile } from "../../blobs/bundle/format.ts";
import { writeBundle } from "../../blobs/bundle/write.ts";
import { segmentFolder } from "../../blobs/trees/reader.ts";
import { droverVersion } from "../../host/version.ts";
import type { ChainedEntry } from "../../protocol/entries.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { FileMetadata } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import { artifactsIn, blobsOf } from "../../session/moving.ts";
import type { SessionState } from "../../session/state.ts";
import { agentsOf } from "../../session/threads/common.ts";
import { findResource } from "../../store/catalog.ts";
import { fileRowsOf } from "../../store/files.ts";
import { readInbox } from "../../store/inbox.ts";
import { blobFolderOf, logEnd, readLog } from "../../store/log.ts";
import { listCheckpoints } from "../../store/sandboxes/checkpoints.ts";
import { findImage } from "../../store/sandboxes/images.ts";
import { findLayers, runsOf } from "../../store/sandboxes/trees.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Store } from "../../store/store.ts";
import { layersIn, marksOf, settledState, waitUntil } from "../drover/points.ts";
import { requireAgent, requireAtRest } from "../lookup.ts";
import type { Services } from "../route.ts";
import { blobsFolder, type Contents, contentsPath, logFolder, segmentsFolder, sessionKind } from "./contents.ts";

type Parts = Pick<Services, "store" | "sandboxes">;

/** A session's bundle. All that can be refused is refused before the first byte. */
export async function exportSession(parts: Parts, session: SessionRecord): Promise<AsyncGenerator<Uint8Array>> {
  const { store } = parts;
  requireAtRest(session, "export");
  await waitUntil(
    async () => (await readInbox(store, session)).length === 0,
    "The session has events that it has not yet taken. Let it go on, or send user.interrupt.",
  );
  const state = await settledState(store, session);
  const contents = await contentsOf(parts, session, state);
  const isAtRest = state.status === "idle" || state.status === "terminated";
  if (!isAtRest || (await logEnd(store, session)) !== state.seq)
    throw new ApiError(409, "The session went on while it was being exported. Try again once it is idle.");
  const about = { kind: sessionKind, created_at: new Date().toISOString(), drover_version: droverVersion() };
  return writeBundle(about, filesOf(store, session, state, contents));
}

async function contentsOf(parts: Parts, session: SessionRecord, state: SessionState): Promise<Contents> {
  const { store } = parts;
  const { tenant, id: session_id } = session;
  const { agent, environment_id, sandboxes } = state.settings;
  const [last] = await Array.fromAsync(readLog(store, session, { from: state.seq, to: state.seq }));
  const contents: Contents = {
    tenant,
    session_id,
    head: last?.hash ?? "",
    agents: [],
    environments: [],
    images: [],
    sandboxes: [],
    checkpoints: await listCheckpoints(store, session),
    files: (await fileRowsOf(store, session)).map(({ id, body, created_at, output_path, digest }) => {
      const { filename, mime_type } = JSON.parse(body) as FileMetadata;
      return { id, filename, mime_type, created_at, output_path, digest };
    }),
  };
  // A dream's agent is in no catalog.
  for (const { id, version } of agentsOf(agent))
    if (await findResource(store, "agents", tenant, id))
      contents.agents.push({ ...(await requireAgent(store, tenant, id, version)) });
  for (const id of new Set([environment_id, ...sandboxes.map((sandbox) => sandbox.environment_id)])) {
    const environment = await findResource(store, "environments", tenant, id);
    if (environment) contents.environments.push({ ...environment });
    const image = environment?.drover.image && (await findImage(store, tenant, environment.drover.image));
    const tree = image && (await findLayers(store, { tenant, holder: image.id })).image;
    if (image && tree) contents.images.push({ ...image, tree });
  }
  for (const sandbox of sandboxes) {
    const ref = { tenant, id: sandbox.id };
    const now = session.archived_at ? {} : await parts.sandboxes.present(ref);
    const layers = now.own ? now : await layersIn(store, session, state, sandbox);
    const marks = await marksOf(store, session, state, sandbox);
    contents.sandboxes.push({ id: sandbox.id, layers, marks: [...marks] });
  }
  return contents;
}

async function* filesOf(
  store: Store,
  session: SessionRecord,
  state: SessionState,
  contents: Contents,
): AsyncGenerator<BundleFile> {
  const file = (path: string, bytes: Buffer) => ({ path, size: bytes.length, content: [bytes] });
  yield file(contentsPath, Buffer.from(JSON.stringify(contents)));
  const blobs = new Set([...contents.files.map((each) => each.digest), ...blobsOf(state.settings)]);
  let pages = 0;
  for await (const page of pagesOf(readLog(store, session, { to: state.seq }), blobs))
    yield file(`${logFolder}${++pages}.jsonl`, page);
  for (const digest of blobs) yield file(blobsFolder + digest, await store.blobs.get(blobFolderOf(session), digest));
  const heads = [
    ...contents.checkpoints,
    ...contents.images.map(({ tree }) => tree),
    ...contents.sandboxes.flatMap(({ layers }) => Object.values(layers)),
  ];
  for (const digest of await runsOf(store, session.tenant, heads))
    yield file(segmentsFolder + digest, await store.blobs.get(segmentFolder(session.tenant, digest), digest));
}

/** `blobs` gains those that the entries name. */
async function* pagesOf(entries: AsyncIterable<ChainedEntry>, blobs: Set<string>): AsyncGenerator<Buffer> {
  let page = "";
  for await (const entry of entries) {
    for (const digest of artifactsIn(entry)) blobs.add(digest);
    page += `${JSON.stringify(entry)}\n`;
    if (page.length < limits.bundleChunkBytes) continue;
    yield Buffer.from(page);
    page = "";
  }
  if (page) yield Buffer.from(page);
}

import type { Bytes } from "../../blobs/archives/bytes.ts";
import { Spool } from "../../blobs/spool.ts";
import type { Fact } from "../../protocol/entries.ts";
import type { AttachedSandbox } from "../../protocol/environment.ts";
import { invalid } from "../../protocol/errors.ts";
import { newId, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { SessionImport } from "../../protocol/moving.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import type { Settings } from "../../protocol/settings.ts";
import { Slots } from "../../protocol/slots.ts";
import { timestamp } from "../../protocol/time.ts";
import { artifactsIn, blobsOf } from "../../session/moving.ts";
import { prepareCopied } from "../../store/audit/sessions.ts";
import { insertFile, type StoredFile, writeContent } from "../../store/files.ts";
import { blobFolderOf } from "../../store/log.ts";
import { Intake } from "../../store/sandboxes/intake.ts";
import { recordSandbox } from "../../store/sandboxes/sandboxes.ts";
import { prepareImport } from "../../store/sessions/import.ts";
import { stageFolder } from "../../store/staged-folders.ts";
import type { Transaction } from "../../store/store.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { commitStaged } from "../change.ts";
import { requireAttachable } from "../identity/attaching.ts";
import { requireScope } from "../identity/reach.ts";
import { requirePrices } from "../managed/budgets.ts";
import { patched } from "../managed/normalise.ts";
import { mountStores } from "../managed/resources.ts";
import { sessionView } from "../managed/sessions.ts";
import { requireAllSound, requirePurpose } from "../managed/soundness.ts";
import type { Starter } from "../managed/start.ts";
import { handToolsOf, imageLayerOf, specOf } from "../sandboxes/attach.ts";
import { attachCredentials } from "../vaults/attach.ts";
import { queueWork } from "../work/queue.ts";
import { requireFitForWorker } from "../work/sessions.ts";
import { callsThatStay } from "./calls.ts";
import { addAgents, environmentFor, type Outcome, sessionAgentFrom } from "./catalog.ts";
import { blobsFolder, type Contents, contentsPath, contents as contentsSchema, parsed } from "./contents.ts";
import { foldForeign, jsonOf, readEntries } from "./log.ts";
import { type Carried, carried, checkedSkills } from "./settings.ts";
import { takeTrees } from "./trees.ts";
import { type Unpacked, unpackSession } from "./unpack.ts";

/** What of this installation's the session is to have. A bundle itself can ask for no vault and no memory store. */
export interface Placing {
  readonly environment_id?: string;
  readonly model?: string;
  readonly vault_ids?: readonly string[];
  readonly memory_store_ids?: readonly string[];
}

/** Each holds its log in memory. */
const slots = new Slots(limits.sessionImportsAtOnceMax, "sessions are being imported");

export async function importSession(call: Starter, placing: Placing, upload: Bytes): Promise<SessionImport> {
  // A session holds its agent whole, so whoever imports one chooses what it may do.
  requireScope(call, "agents:write", "Importing a session");
  if (placing.vault_ids?.length) requireScope(call, "vaults:use", "Attaching a vault");
  using _slot = slots.take(call.tenant);
  const { store, tenant } = call;
  await using spool = await Spool.open(call.scratchFolder);
  const bundle = await unpackSession(upload, spool);
  const ref = { tenant, id: newId("sesn") };
  const intake = new Intake(store, tenant);
  const staged = await stageFolder(store, blobFolderOf(ref));
  const discard = () => intake.discard().then(() => staged.discard());
  const insert = await prepare({ ...call, now: Date.now() }, placing, bundle, ref, intake).catch((error: unknown) =>
    discard().then(() => Promise.reject(error)),
  );
  const change = (tx: Transaction) => staged.keep(tx).then(() => insert(tx));
  return await commitStaged({ change, discard }, (make) => store.transaction(make));
}

async function prepare(call: Starter, placing: Placing, bundle: Unpacked, ref: SessionRef, intake: Intake) {
  const { store, gate, now } = call;
  const said = gate.clean(jsonOf((await bundle.read(contentsPath)).toString(), contentsPath));
  const contents = parsed(contentsSchema, said, contentsPath);
  const { entries, state } = await foldForeign(await readEntries(bundle, contents, now), gate);
  const before = parsed(carried, state.settings, "session");
  if ((before.expires_at ?? Infinity) <= now)
    throw invalid(`The session was to be deleted at ${timestamp(before.expires_at ?? 0)}.`);
  const agent = sessionAgentFrom(call, state.settings.agent, placing.model);
  const owner = { key_id: call.actor, end_user: before.owner.end_user };
  const stores = storesFor(before, placing);
  await requireAttachable(store, call, owner.end_user, stores);
  await requireAllSound(agent, call);
  requirePurpose(agent, before.purpose, "The session's purpose");
  if (before.budget) await requirePrices(agent, call.models);
  requireUnblocked(call.blocks, { ...ref, settings: { agent, owner } }, "import a session");
  const call_ids = await callsThatStay(call, ref, state, { agent, owner });
  const hand_tools = await handToolsOf(call.sandboxes.hands, agent);
  const { skills, warnings } = await checkedSkills(call, ref, before, bundle);
  const { rows, files } = await takeFiles(call, ref, bundle, contents, before);
  for (const digest of new Set([...blobsOf(state.settings), ...entries.flatMap(artifactsIn)]))
    await store.blobs.put(blobFolderOf(ref), await bundle.read(blobsFolder + digest));

  const trees = await takeTrees(bundle, intake);
  const checkpoints = contents.checkpoints.map((each) => ({ ...each, ...trees.refOf(each) }));
  if (checkpoints.some(({ position }) => position > state.seq))
    throw invalid("The bundle has a checkpoint from after its log's end.");
  const images: Contents["images"] = [];
  for (const image of contents.images) images.push({ ...image, tree: await trees.checked(image.tree) });
  const arriving: (Carried["sandboxes"][number] & Contents["sandboxes"][number])[] = [];
  for (const sandbox of before.sandboxes) {
    const present = contents.sandboxes.find(({ id }) => id === sandbox.id);
    if (!present) throw invalid(`The bundle lacks the files of the sandbox ${sandbox.name}.`);
    arriving.push({ ...sandbox, ...present, layers: await trees.layersOf(present.layers) });
  }
  const insert = await prepareImport(store, { session: ref, entries, state, checkpoints, actor: call.actor, now });
  const countCopied = prepareCopied(ref, entries);

  return async (tx: Transaction): Promise<SessionImport> => {
    intake.requireKept();
    const outcome: Outcome = { added: [], left_out: leftBehind(before, placing) };
    await addAgents(tx, call, contents, placing.model, outcome);
    const environmentOf = (id: string) =>
      placing.environment_id
        ? environmentFor(tx, call, { environments: [], images }, placing.environment_id, outcome)
        : environmentFor(tx, call, { ...contents, images }, id, outcome);
    const environment = await environmentOf(before.environment_id);
    const isSelfHosted = environment.config.type === "self_hosted";
    if (isSelfHosted !== (arriving.length === 0))
      throw invalid(`Of the session's environment and ${environment.id} here, only one is self-hosted.`);
    if (isSelfHosted) requireFitForWorker(agent, {});

    const mounted = { stores: await mountStores(tx, ref.tenant, stores), files, skills };
    const sandboxes: AttachedSandbox[] = [];
    const arrivals: Fact[] = [];
    for (const { name, shell, environment_id, layers, marks } of arriving) {
      const spec = specOf(await environmentOf(environment_id), name === mainSandbox ? mounted : undefined);
      const sandbox = { ...spec, name, id: newId("sbx"), shell };
      // A sandbox's own files make sense only over the layers that they were written on.
      const beginning = layers.own ? layers : await imageLayerOf(tx, ref.tenant, spec.options.image);
      await recordSandbox(tx, ref, sandbox, beginning, now, marks);
      sandboxes.push(sandbox);
      if (layers.own) arrivals.push({ type: "sandbox.changed", sandbox_id: sandbox.id, layers, marks });
    }
    const attaching = { session: ref, endUser: owner.end_user, vaultIds: placing.vault_ids ?? [], now };
    const retention = store.audit.session_retention_seconds;
    const ends = [before.expires_at ?? [], retention ? now + retention * 1000 : []].flat();
    const settings: Settings = {
      agent,
      owner,
      purpose: before.purpose,
      environment_id: environment.id,
      self_hosted: isSelfHosted || undefined,
      sandboxes,
      title: before.title ?? null,
      metadata: before.metadata ?? {},
      budget: before.budget ?? null,
      limits: patched({}, before.limits),
      hand_tools,
      can_search: call.canSearch || undefined,
      expires_at: ends.length > 0 ? Math.min(...ends) : undefined,
      imported_from: { session_id: contents.session_id, entries: state.seq },
      ...mounted,
      ...(await attachCredentials(tx, call, { ...attaching, resources: before.repositories })),
    };
    const session = await insert(tx, [{ type: "session.imported", settings, call_ids }, ...arrivals, ...warnings]);
    for (const { file, output_path } of rows) await insertFile(tx, file, output_path);
    if (isSelfHosted) await queueWork(tx, session, now);
    await countCopied(tx);
    await call.admission.quotas.admitSession(tx, session);
    return { type: "session_import", id: session.id, session: sessionView(session, now), ...outcome };
  };
}

/** One that the session had under the same id keeps its access and instructions. */
function storesFor({ stores }: Carried, { memory_store_ids = [] }: Placing): ResourceParams[] {
  return memory_store_ids.map((memory_store_id) => ({
    ...stores.find((store) => store.memory_store_id === memory_store_id),
    type: "memory_store",
    memory_store_id,
  }));
}

function leftBehind({ vault_ids, stores, repositories }: Carried, placing: Placing): string[] {
  const missing = (ids: readonly string[], here: readonly string[] = []) => ids.filter((id) => !here.includes(id));
  const storeIds = stores.map(({ memory_store_id }) => memory_store_id);
  return [
    ...missing(vault_ids, placing.vault_ids).map((id) => `the vault ${id}`),
    ...missing(storeIds, placing.memory_store_ids).map((id) => `the memory store ${id}`),
    ...repositories.map(({ url }) => `any token for the repository ${url}`),
  ];
}

/** Its uploads and outputs, under new ids. */
async function takeFiles({ store }: Starter, ref: SessionRef, bundle: Unpacked, contents: Contents, before: Carried) {
  const ids = new Map<string, string>();
  const paths = contents.files.flatMap(({ output_path }) => output_path ?? []);
  if (new Set(paths).size < paths.length) throw invalid("The bundle lists a file twice.");
  bundle.requireRoomFor(contents.files.map(({ digest }) => blobsFolder + digest));
  const rows: { file: StoredFile; output_path: string | null }[] = [];
  for (const { id, digest, output_path, created_at, ...about } of contents.files) {
    const content = await bundle.read(blobsFolder + digest);
    const { tenant, id: sessionId } = ref;
    const file = await writeContent(store, { ...about, tenant, sessionId, content, now: created_at });
    ids.set(id, file.metadata.id);
    rows.push({ file, output_path });
  }
  const files = before.files.map(({ resource, ...rest }) => ({
    ...rest,
    resource: { ...resource, file_id: ids.get(resource.file_id) ?? newId("file") },
  }));
  return { rows, files };
}

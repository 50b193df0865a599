import type { SessionAgent } from "../../protocol/agent.ts";
import type { Change } from "../../protocol/entries.ts";
import type { AttachedSandbox, Environment, SandboxSpec } from "../../protocol/environment.ts";
import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { newId, randomText, type SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { mainSandbox, type SandboxParams } from "../../protocol/sandbox.ts";
import type { Settings } from "../../protocol/settings.ts";
import type { ToolDefinition } from "../../protocol/tools.ts";
import type { Layers } from "../../protocol/tree.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import { type Hands, isGone } from "../../sandboxes/hands/hands.ts";
import { mountsOf } from "../../sandboxes/mounts.ts";
import { agentsOf } from "../../session/threads/common.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { enqueue, newItems, readInbox } from "../../store/inbox.ts";
import { findImage } from "../../store/sandboxes/images.ts";
import { addUser, recordSandbox, removeUser, updateSandbox } from "../../store/sandboxes/sandboxes.ts";
import { findLayers, hold } from "../../store/sandboxes/trees.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { requireAtRest, requireEnvironment, requireLive, requireOurSandboxes, requireSession } from "../lookup.ts";
import { callWorker } from "../work/queue.ts";
import { requireSandboxInReach, requireShareable } from "./sharing.ts";

/** Giving sessions their sandboxes, and taking them away. */

interface By {
  readonly actor: string;
  readonly now: number;
}

/** `shows` is given for a session's main sandbox. */
export function specOf(
  { id, config, drover }: Pick<Environment, "id" | "config" | "drover">,
  shows?: Pick<Settings, "stores">,
): SandboxSpec {
  if (config.type === "self_hosted")
    throw invalid(`Environment ${id} is self-hosted, so Drover builds nothing from it and runs no sandbox in it.`);
  const stores = (shows?.stores ?? []).map(({ memory_store_id, access }) => ({
    id: memory_store_id,
    writable: access === "read_write",
  }));
  return { environment_id: id, config, options: drover, mounts: shows ? mountsOf(shows) : [], stores };
}

/** The image that an environment names, as it is now. */
export async function imageLayerOf(
  reader: Reader,
  tenant: string,
  name: string | undefined,
): Promise<Pick<Layers, "image">> {
  if (name === undefined) return {};
  const image = await findImage(reader, tenant, name);
  if (!image)
    throw invalid(`drover.image: there is no image ${JSON.stringify(name)}. \`drover image\` imports and builds them`);
  return findLayers(reader, { tenant, holder: image.id });
}

/** Only records it. A hand makes it at the first call that needs it. */
export async function newSandbox(
  tx: Transaction,
  owner: SessionRef,
  name: string,
  spec: SandboxSpec,
  now: number,
): Promise<AttachedSandbox> {
  const sandbox = { ...spec, name, id: newId("sbx") };
  await recordSandbox(tx, owner, sandbox, await imageLayerOf(tx, owner.tenant, spec.options.image), now);
  return sandbox;
}

export function requireAttached(
  session: SessionRecord,
  name: string = mainSandbox,
  among = session.settings.sandboxes,
): AttachedSandbox {
  requireOurSandboxes(session, "be asked for its files or ports");
  const sandbox = among.find((each) => each.name === name);
  if (!sandbox) throw new ApiError(404, `Session ${session.id} has no sandbox named ${name}.`);
  return sandbox;
}

export async function submitChanges(
  tx: Transaction,
  session: SessionRecord,
  by: By,
  changes: Change[],
): Promise<SessionRecord> {
  const changed = await enqueue(tx, session, await readInbox(tx, session), newItems(changes, by));
  await callWorker(tx, changed, by.now);
  return changed;
}

/** Adds a sandbox to a session that is locked and at rest. */
export async function attach(
  tx: Transaction,
  session: SessionRecord,
  params: SandboxParams,
  by: By & Caller,
): Promise<SessionRecord> {
  requireOurSandboxes(session, "be given a sandbox");
  const { tenant, settings } = session;
  const { name, sandbox_id, environment_id = settings.environment_id } = params;
  if (settings.sandboxes.some((other) => other.name === name))
    throw new ApiError(409, `name: the session already has a sandbox named ${name}.`);
  if (settings.sandboxes.length === limits.sandboxesPerSessionMax)
    throw invalid(`A session can have ${limits.sandboxesPerSessionMax} sandboxes at most.`);
  const adding = (sandbox: AttachedSandbox): Change => ({
    type: "session.updated",
    settings: { sandboxes: [...settings.sandboxes, sandbox] },
  });
  if (sandbox_id === undefined) {
    const environment = requireLive(await requireEnvironment(tx, tenant, environment_id));
    return submitChanges(tx, session, by, [adding(await newSandbox(tx, session, name, specOf(environment), by.now))]);
  }

  const record = await requireSandboxInReach(tx, by, sandbox_id);
  if (settings.sandboxes.some(({ id }) => id === record.id))
    throw new ApiError(409, `sandbox_id: the session already uses ${record.id}.`);
  const owner = await requireSession(tx, tenant, record.owner);
  requireShareable(record, owner.settings, settings);
  await addUser(tx, session, record.id);
  let shell: string | undefined = randomText(12);
  if (params.mode === "take") {
    shell = owner.settings.sandboxes.find(({ id }) => id === record.id)?.shell;
    requireAtRest(owner, "take its sandbox");
    await updateSandbox(tx, record).set({ owner: session.id }).execute();
    await detach(tx, owner, record.id, by);
  }
  const layers = await findLayers(tx, { tenant, holder: record.id });
  await hold(tx, { tenant, holder: session.id, name: record.id }, { image: layers.image });
  const hasFiles = layers.own ?? record.spec.options.checkpoints?.enabled === false;
  const arrival: Change[] = hasFiles
    ? [{ type: "sandbox.changed", sandbox_id: record.id, layers, marks: record.marks }]
    : [];
  return submitChanges(tx, session, by, [adding({ ...record.spec, name, id: record.id, shell }), ...arrival]);
}

/** A session that loses its main sandbox gets a new one. */
export async function detach(
  tx: Transaction,
  session: SessionRecord,
  sandboxId: string,
  by: By,
): Promise<SessionRecord> {
  const sandboxes: AttachedSandbox[] = [];
  for (const sandbox of session.settings.sandboxes) {
    if (sandbox.id !== sandboxId) sandboxes.push(sandbox);
    else if (sandbox.name === mainSandbox) sandboxes.push(await newSandbox(tx, session, mainSandbox, sandbox, by.now));
  }
  await removeUser(tx, session, sandboxId);
  return submitChanges(tx, session, by, [{ type: "session.updated", settings: { sandboxes } }]);
}

/** For what is asked of the hands on a client's behalf. */
export function requireHands<T>(asking: Promise<T>): Promise<T> {
  return asking.catch((error: unknown) =>
    Promise.reject(
      error instanceof Unavailable ? error : new ApiError(503, `No hand can be reached: ${messageOf(error)}.`),
    ),
  );
}

/** Pinned when the session begins, so that its prompt stays the same whatever becomes of the hand. */
export async function handToolsOf(hands: Hands, agent: SessionAgent): Promise<ToolDefinition[] | undefined> {
  const named = agentsOf(agent).flatMap(({ drover }) => drover.hand_tools ?? []);
  if (named.length === 0) return undefined;
  const offered = (await requireHands(hands.all())).toSorted((a, b) => Number(isGone(a)) - Number(isGone(b)));
  const tools = offered.flatMap((hand) => hand.tools);
  return [...new Set(named.map(({ name }) => name))].map((name) => {
    const tool = tools.find((each) => each.name === name);
    if (tool) return tool;
    throw invalid(
      `agent.drover.hand_tools: no hand offers ${name}. On offer: ${[...new Set(tools.map((each) => each.name))].join(", ") || "none"}`,
    );
  });
}

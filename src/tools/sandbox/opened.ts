import { withNotes } from "../../protocol/content.ts";
import type { ToolCall } from "../../protocol/entries.ts";
import type { AttachedSandbox } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/errors.ts";
import { NotOpen } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import { Turns } from "../../protocol/turns.ts";
import { MountClient, MountFailure } from "../../sandboxes/mounts.ts";
import { reopening, type Sandboxes } from "../../sandboxes/sandboxes.ts";
import { callsAtRisk } from "../../session/checkpoints.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import type { CallEnd, Held, StartedCall, ToolSource } from "../source.ts";
import { collectMounts, deliverMounts } from "./mounted.ts";
import { type HandSource, notStarted } from "./source.ts";
import type { Syncing } from "./syncing.ts";
import { warningOnce } from "./warnings.ts";

class NotOpened extends Error {}

/**
 * Opens a call's sandbox, brings its mounts up to date, and saves what the call wrote to them before its result is
 * logged. A brain opens each once. After that, with nothing to move either way, it costs the hand no extra message.
 */
export function inOpenSandbox(source: HandSource, sandboxes: Sandboxes, gate: TextGate): ToolSource {
  const { hand, store } = sandboxes;
  const opened = new WeakMap<SessionRef, Map<string, MountClient>>();
  /** Calls that run side by side take turns at this. */
  const turns = new Turns();
  /** The calls whose intent this process wrote, and that no earlier brain can have begun. */
  const fresh = new WeakSet<ToolCall>();
  const unheard = warningOnce(store);

  function synced<T>(
    started: StartedCall,
    sandbox: AttachedSandbox,
    work: (syncing: Syncing) => Promise<T>,
  ): Promise<T> {
    const { session, state } = started;
    const ref = { tenant: session.tenant, id: sandbox.id };
    const clients = opened.get(session) ?? new Map<string, MountClient>();
    opened.set(session, clients);
    const open = () =>
      sandboxes.open(ref, callsAtRisk(state, sandbox.id)).then(
        (made) => new MountClient(hand, ref, made),
        (cause: unknown) => Promise.reject(new NotOpened(messageOf(cause), { cause })),
      );
    return turns.take(`${session.id}/${sandbox.id}`, async () => {
      const mounts = clients.get(sandbox.id) ?? (await open());
      clients.set(sandbox.id, mounts);
      return work({ store, gate, mounts, session });
    });
  }

  const forgetting =
    ({ session }: StartedCall, sandbox: AttachedSandbox) =>
    async () =>
      opened.get(session)?.delete(sandbox.id);

  /** The hand's troubles become a note. The store's are thrown, so that the brain tries again and no write is lost. */
  const noting = (what: string, kinds: readonly (new (...args: never[]) => Error)[]) => (error: unknown) => {
    if (!kinds.some((kind) => error instanceof kind)) throw error;
    return [clip(`${what}: ${messageOf(error)}`, limits.errorCharsMax)];
  };

  async function run(started: StartedCall, sandbox: AttachedSandbox): Promise<CallEnd | Held> {
    // The call is for the making of the sandbox that the mounts were brought up to date in, and for no later one.
    let instance: string | undefined;
    const deliver = async (syncing: Syncing) => {
      instance = syncing.mounts.sandbox.instance;
      if (sandbox.name === mainSandbox) await deliverMounts(syncing, started.state);
    };
    const attempt = async () => {
      const stale = await synced(started, sandbox, deliver).then(
        () => [],
        noting("The files under /mnt may be out of date", [MountFailure]),
      );
      const end = await source.execute(started, instance);
      return "held" in end ? end : withNotes(end, stale);
    };
    return reopening(attempt, forgetting(started, sandbox)).catch((error: unknown) => {
      if (!(error instanceof NotOpened || error instanceof NotOpen)) throw error;
      return notStarted(error.message);
    });
  }

  async function ended(started: StartedCall, sandbox: AttachedSandbox | undefined, result: CallEnd): Promise<CallEnd> {
    const { changed = [], marks } = result;
    if (sandbox && marks) await sandboxes.raiseMarks({ tenant: started.session.tenant, id: sandbox.id }, marks);
    if (started.signal.aborted || sandbox?.name !== mainSandbox || changed.length === 0) return result;
    const { settings } = started.state.tree;
    const collect = () => synced(started, sandbox, (syncing) => collectMounts(syncing, settings, changed));
    const notes = await reopening(collect, forgetting(started, sandbox)).catch(
      noting("Changes under /mnt are not saved yet", [MountFailure, NotOpened, NotOpen]),
    );
    const wrote = changed.filter((path) => settings.stores.some(({ mount_path }) => mount_path === path));
    return {
      ...withNotes(result, notes.length > 0 ? [clip(notes.join("\n"), limits.errorCharsMax)] : []),
      ...(wrote.length > 0 && { wrote }),
    };
  }

  return {
    ...source,
    prepare(call) {
      fresh.add(call);
      return source.prepare(call);
    },
    async execute(started) {
      const sandbox = sandboxOf(started.state.settings, started.call);
      if (!sandbox) return source.execute(started);
      // Asked before the sandbox is opened. If that is a rebuild, the model must hear of this call's changes too.
      const earlier = fresh.has(started.call) ? null : await source.attach(started);
      const end = earlier ?? (await run(started, sandbox));
      if ("held" in end) return end;
      const result = await ended(started, sandbox, end);
      return end.asides ? { ...result, asides: await unheard(started.session, end.asides) } : result;
    },
    cancel: async (started) =>
      ended(started, sandboxOf(started.state.settings, started.call), await source.cancel(started)),
  };
}

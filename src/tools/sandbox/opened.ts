import { errorResult, withNotes } from "../../protocol/content.ts";
import type { AttachedSandbox } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/errors.ts";
import { NotOpen } from "../../protocol/hand.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { KeyedMutex } from "../../protocol/keyed-mutex.ts";
import { limits } from "../../protocol/limits.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import { Unavailable } from "../../protocol/unavailable.ts";
import { HandLost } from "../../sandboxes/connection.ts";
import { MountClient, MountFailure } from "../../sandboxes/mounts.ts";
import { reopening, type Sandboxes } from "../../sandboxes/sandboxes.ts";
import { callsAtRisk } from "../../session/checkpoints.ts";
import { attemptsAt } from "../../session/state.ts";
import { sandboxOf } from "../../session/tools/offered.ts";
import type { CallEnd, Held, StartedCall, ToolSource } from "../source.ts";
import { Unbegun } from "../unbegun.ts";
import { collectMounts, deliverMounts } from "./mounted.ts";
import { type HandSource, neverBegan, notStarted, threadAtHand } from "./source.ts";
import type { Syncing } from "./syncing.ts";
import { warningOnce } from "./warnings.ts";

class NotOpened extends Error {}

const noSuchSandbox = () => errorResult("The call was not run: this session has no such sandbox.");

/**
 * Opens a call's sandbox, brings its mounts up to date, and saves what the call wrote to them before its result is
 * logged. A brain opens each once. After that, with nothing to move either way, it costs the hand no extra message.
 */
export function inOpenSandbox(source: HandSource, sandboxes: Sandboxes, gate: TextGate): ToolSource {
  const { hands, store } = sandboxes;
  const opened = new WeakMap<SessionRef, Map<string, MountClient>>();
  /** Calls that run side by side take turns at this. */
  const mutex = new KeyedMutex();
  /** The calls whose intent this process wrote, and that nobody has tried yet. */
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
      sandboxes.open(ref, callsAtRisk(state, sandbox.id), started.signal).then(
        (made) => new MountClient(made),
        (cause: unknown) =>
          Promise.reject(cause instanceof Unavailable ? cause : new NotOpened(messageOf(cause), { cause })),
      );
    return mutex.run(`${session.id}/${sandbox.id}`, async () => {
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

  /** For a call that has not begun. */
  async function run(started: StartedCall, sandbox: AttachedSandbox, journal: string): Promise<CallEnd | Held> {
    const attempt = async () => {
      // The call is for the making of the sandbox that the mounts were brought up to date in, and for no later one.
      const { target, stale } = await synced(started, sandbox, async (syncing) => {
        if (syncing.mounts.hand !== (await hands.ofJournal(journal))) throw new Unbegun();
        const delivery = sandbox.name === mainSandbox ? deliverMounts(syncing, started.state) : Promise.resolve();
        const stale = await delivery.then(() => [], noting("The files under /mnt may be out of date", [MountFailure]));
        return { target: syncing.mounts.sandbox, stale };
      });
      const end = await source.execute(started, target);
      return "held" in end ? end : withNotes(end, stale);
    };
    return reopening(attempt, forgetting(started, sandbox)).catch((error: unknown) => {
      const hasLostItsHand = error instanceof NotOpened && error.cause instanceof HandLost && !hands.only;
      if (error instanceof Unbegun || hasLostItsHand) return again(started);
      if (!(error instanceof NotOpened || error instanceof NotOpen)) throw error;
      return notStarted(error.message);
    });
  }

  /** For a call whose sandbox had no hand ready. The brain is free meanwhile, as it would not be while it writes an intent. */
  async function awaitHand(started: StartedCall, sandbox: AttachedSandbox): Promise<CallEnd> {
    try {
      await sandboxes.settle({ tenant: started.session.tenant, id: sandbox.id }, started.signal);
    } catch (error) {
      if (error instanceof Unavailable) throw error;
      return notStarted(messageOf(error));
    }
    return again(started);
  }

  function again({ state, call }: StartedCall): CallEnd {
    if (attemptsAt(state, call.id) < limits.placementsPerCallMax) throw new Unbegun();
    return notStarted("it keeps losing its hand");
  }

  /** Null if the sandbox must wait for a hand. */
  async function journalFor(session: SessionRef, { id }: AttachedSandbox): Promise<string | null> {
    if (hands.only) return (await hands.only.info()).journal;
    const site = await sandboxes.locate({ tenant: session.tenant, id });
    if (!("hand" in site)) return null;
    const clients = opened.get(session);
    if (clients?.get(id)?.sandbox.placement !== site.sandbox.placement) clients?.delete(id);
    return (await site.hand.info()).journal;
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
    async prepare(call, { session, state }) {
      const sandbox = sandboxOf(state.settings, call);
      if (!sandbox) return { result: noSuchSandbox() };
      fresh.add(call);
      return journalFor(session, sandbox).then(
        (journal) => ({ journal }),
        (error: unknown) =>
          error instanceof Unavailable ? Promise.reject(error) : { result: notStarted(messageOf(error)) },
      );
    },
    async execute(started) {
      const { journal } = started;
      const sandbox = sandboxOf(started.state.settings, started.call);
      if (!sandbox) return noSuchSandbox();
      if (journal === null) return awaitHand(started, sandbox);
      // Asked before the sandbox is opened. If that is a rebuild, the model must hear of this call's changes too.
      const earlier = fresh.delete(started.call) ? null : await source.attach(started);
      const end = earlier ?? (await run(started, sandbox, journal));
      if ("held" in end) return end;
      const result = await ended(started, sandbox, end);
      return end.asides ? { ...result, asides: await unheard(started.session, end.asides) } : result;
    },
    async cancel(started) {
      if (started.journal === null) return neverBegan();
      return ended(started, sandboxOf(started.state.settings, started.call), await source.cancel(started));
    },
    forget: (session, callIds) => source.forget(session, callIds),
    async withdraw({ session, state, signal }) {
      const request = { method: "withdraw", session, thread: threadAtHand(state) } as const;
      const sites = state.settings.sandboxes.map(({ id }) => sandboxes.siteOf({ tenant: session.tenant, id }));
      const lenders = new Set((await Promise.all(sites)).map((site) => site?.hand));
      // A hand that cannot be reached must not keep the turn from ending. If it lives, its loan expires.
      await Promise.allSettled(lenders.values().map(async (hand) => hand?.request(request, signal)));
    },
  };
}

import { digestOf } from "../../blobs/blobs.ts";
import type { MessageBlock } from "../../protocol/content.ts";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { Input } from "../../protocol/inputs.ts";
import { hasEnded, type InvocationTag } from "../../protocol/invocation.ts";
import { KeyedMutex } from "../../protocol/keyed-mutex.ts";
import { timestamp } from "../../protocol/time.ts";
import { type InvocationView, withAnswer } from "../../session/invocation.ts";
import { awaitedAfter } from "../../session/progress.ts";
import { neededByTurn } from "../../store/admission/quotas.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { readInbox } from "../../store/inbox.ts";
import { cardVersionOf, findAbilities, isAsPublished } from "../../store/invocations/abilities.ts";
import {
  findByMessage,
  findOpenInvocation,
  listInvocations,
  rememberMessage,
  saveInvocation,
} from "../../store/invocations/invocations.ts";
import { pushNews } from "../../store/invocations/invoked.ts";
import { lockName } from "../../store/locks.ts";
import { findSession, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { commitStaged } from "../change.ts";
import { findCalls } from "../managed/calls.ts";
import { intercept } from "../managed/intercept.ts";
import { type Start, type Starter, stageSession } from "../managed/start.ts";
import type { Staged } from "../route.ts";
import { submitChanges } from "../sandboxes/attach.ts";
import { requireInvocation } from "./read.ts";

/** What is invoked. Its owner has set it up, so the caller needs no right to what `start` names. */
export interface Target {
  readonly start: Omit<Start, "agent" | "initial_events"> & {
    readonly agent: { readonly type: "agent"; readonly id: string; readonly version: number };
  };
  /** Runs in the transaction that opens an invocation, which by then counts as open, and throws to refuse it. */
  readonly onOpen?: (tx: Transaction, caller: Caller) => Promise<void>;
  /** Keeps what comes with a message that is no repeat, in that message's transaction. */
  readonly onAccept?: (tx: Transaction, view: InvocationView) => Promise<void>;
}

export interface CallerMessage {
  readonly content: MessageBlock[];
  /** The same id from the same key starts nothing new, and gives the invocation that the first did. */
  readonly messageId?: string;
  /** Opens the invocation in the session of an earlier one. */
  readonly sessionId?: string;
  /** The same, by a name of the caller's own. A name that is new gets a new session. */
  readonly sessionName?: string;
  /** Answers the question that this invocation waits on. */
  readonly invocationId?: string;
  /** Fetches what comes with a message that is no repeat. It is given the session, unless that is still to be made. */
  readonly bring?: (session: SessionRecord | undefined) => Promise<Brought>;
}

interface Brought {
  /** Joins the message. */
  readonly content: MessageBlock[];
  change(tx: Transaction, view: InvocationView): Promise<void>;
  discard(): Promise<void>;
}

/** A caller that tires of waiting for a slow `bring` sends again, and must not start a second. */
const bringing = new KeyedMutex();

/** Takes a caller's message. Once this resolves, the work goes on whoever dies. An `ApiError`'s `reason` says why not. */
export function invoke(call: Starter, target: Target, message: CallerMessage): Promise<InvocationView> {
  const work = () => take(call, target, message);
  return message.bring ? bringing.run(`${call.tenant} ${call.actor} ${message.messageId}`, work) : work();
}

async function take(call: Starter, target: Target, message: CallerMessage): Promise<InvocationView> {
  const { store, tenant, actor } = call;
  const { messageId = newId("req"), sessionName, invocationId } = message;
  const { agent, instance_id } = target.start;
  const digest = digestOf(
    JSON.stringify([actor, instance_id ?? agent.id, message.sessionId ?? sessionName, invocationId, messageId]),
  );
  const known = await findByMessage(store, tenant, digest);
  if (known) return known;

  const named = async (reader: Reader) => {
    const filter = { keyId: actor, agentIds: [agent.id], sessionName };
    const [last] = sessionName === undefined ? [] : await listInvocations(reader, tenant, filter, { limit: 1 });
    return last?.invocation.session_id;
  };
  const sessionId = message.sessionId ?? (await named(store));
  // A model that calls fills in what it does not need with blanks.
  const tag = { id: invocationId || newId("inv"), message_id: messageId, session_name: sessionName };
  // Before anything is brought. The session's own end user is asked about once that is known.
  if (!invocationId)
    await call.admission.quotas.require(store, { tenant, end_user: null }, { needs: neededByTurn(target.start) });
  const stage = invocationId ? stageAnswer : sessionId ? stageNext : stageFirst;
  return commitStaged(await withBrought(stage)(call, target, { ...message, sessionId }, tag), (change) =>
    store.transaction(async (tx) => {
      // A twin may have been first, or another message that names the same session.
      const name = message.sessionId ?? sessionName ?? invocationId;
      await lockName(tx, "invocation", tenant, actor, name || messageId);
      const twin = await findByMessage(tx, tenant, digest);
      if (twin) return twin;
      if (!sessionId && (await named(tx)))
        throw new ApiError(409, `Another message has just begun the session ${sessionName}.`, { reason: "busy" });
      const view = await change(tx);
      await saveInvocation(tx, tenant, view);
      await rememberMessage(tx, tenant, digest, view.invocation.id);
      await (invocationId ? pushNews(tx, tenant, view) : target.onOpen?.(tx, call));
      await target.onAccept?.(tx, view);
      return view;
    }),
  );
}

type Stage = (
  call: Starter,
  target: Target,
  message: CallerMessage,
  tag: InvocationTag,
) => Promise<Staged<InvocationView>>;

function withBrought(stage: Stage): Stage {
  return async (call, target, message, tag) => {
    const { bring, sessionId } = message;
    if (!bring) return stage(call, target, message, tag);
    const brought = await bring(
      sessionId ? await requireCallersSession(call.store, call, target, sessionId) : undefined,
    );
    const whole = { ...message, content: [...message.content, ...brought.content] };
    const staged = await stage(call, target, whole, tag).catch((error: unknown) =>
      brought.discard().then(() => Promise.reject(error)),
    );
    return {
      discard: () => staged.discard().then(() => brought.discard()),
      async change(tx) {
        const view = await staged.change(tx);
        await brought.change(tx, view);
        return view;
      },
    };
  };
}

const stageFirst: Stage = async (call, { start }, { content }, tag) => {
  const starter = { ...call, scopes: [...call.scopes, "vaults:use" as const] };
  const opening = { type: "user.message", content, invocation: tag } as const;
  const refuse = (error: unknown) => Promise.reject(forCaller(call, error));
  const staged = await stageSession(starter, { ...start, is_invoked: true, initial_events: [opening] }).catch(refuse);
  return {
    discard: () => staged.discard(),
    change: async (tx) => opened(tx, call, await staged.change(tx).catch(refuse), tag),
  };
};

/** Why a session cannot start tells of the owner's models, vaults and skills, and is no fault of the request's. */
function forCaller({ scopes }: Caller, error: unknown): unknown {
  const isOfSetup = error instanceof ApiError && [400, 404, 409].includes(error.status) && error.code !== "intercepted";
  if (!isOfSetup || scopes.includes("sessions:write")) return error;
  return new ApiError(503, "The agent is not set up to take work. Its owner is told why on invoking it.");
}

const stageNext: Stage = async (call, target, { content, sessionId = "" }, tag) => {
  const seen = await requireCallersSession(call.store, call, target, sessionId);
  if (seen.settings.vault_ids.some((id) => !target.start.vault_ids?.includes(id))) {
    const message = `Session ${seen.id} has access that the agent's owner no longer gives. Begin another.`;
    throw new ApiError(409, message, { reason: "ended" });
  }
  if (seen.end_user) await call.admission.quotas.require(call.store, seen, { needs: neededByTurn(seen.settings) });
  const changes = await screened(call, seen, { type: "user.message", content, invocation: tag });
  return {
    async discard() {},
    async change(tx) {
      const session = await requireCallersSession(tx, call, target, sessionId);
      const open = await findOpenInvocation(tx, session);
      const { status, progress } = session;
      if (open || status !== "idle" || progress.awaited.length > 0 || progress.hold) {
        const busy = open ? `with ${open.invocation.id}. Wait for that to end, or cancel it` : "with its owner's work";
        throw new ApiError(409, `Session ${session.id} is busy ${busy}.`, { reason: "busy" });
      }
      await submitChanges(tx, session, call, changes);
      return opened(tx, call, session, tag);
    },
  };
};

const stageAnswer: Stage = async (call, target, { content, sessionId, sessionName }, tag) => {
  const asked = await requireInvocation(call.store, call, tag.id, target.start.agent.id);
  const { session_id } = asked.invocation;
  if ((sessionId ?? sessionName) && sessionId !== session_id) throw invalid(`${tag.id} belongs to another session.`);
  const custom_tool_use_id = questionOf(asked);
  const seen = await requireCallersSession(call.store, call, target, session_id);
  const answer = { type: "user.custom_tool_result", custom_tool_use_id, content, invocation: tag } as const;
  const changes = await screened(call, seen, answer);
  return {
    async discard() {},
    async change(tx) {
      const session = await requireCallersSession(tx, call, target, session_id);
      const waiting = (await readInbox(tx, session)).map((item) => item.change);
      const awaited = waiting.reduce(awaitedAfter, session.progress.awaited);
      if (!awaited.some(({ id, needs }) => id === custom_tool_use_id && needs === answer.type))
        throw new ApiError(409, `The question of ${tag.id} is no longer open.`, { reason: "busy" });
      await submitChanges(tx, session, call, changes);
      return withAnswer(await requireInvocation(tx, call, tag.id), custom_tool_use_id, call.now);
    },
  };
};

/** The only call whose result a caller can give. No message of a caller's ever becomes a confirmation. */
function questionOf({ invocation, asks, shown }: InvocationView): string {
  const { id, state } = invocation;
  if (hasEnded(invocation))
    throw new ApiError(409, `${id} has ended (${state}), and takes no more messages.`, { reason: "ended" });
  const question = asks.find((ask) => ask.type === "question" && ask.id === shown);
  if (question) return question.id;
  if (state === "waiting")
    throw new ApiError(403, `${id} waits for the agent's owner, and a caller cannot answer in the owner's place.`, {
      reason: "owner_only",
    });
  throw new ApiError(409, `${id} is at work, and has asked nothing. Wait for it, or cancel it.`, { reason: "busy" });
}

async function requireCallersSession(reader: Reader, { tenant, actor }: Starter, { start }: Target, id: string) {
  const session = await findSession(reader, { tenant, id });
  if (!session?.settings.is_invoked || session.key_id !== actor || session.agent_id !== start.agent.id)
    throw notFound("session", id);
  // What one target has set up must not be reached through another, with that one's rights and limits.
  const { instance_id, is_direct } = session.settings;
  if (instance_id !== start.instance_id || is_direct !== start.is_direct) throw notFound("session", id);
  if (session.archived_at) throw new ApiError(409, `Session ${id} is archived.`, { reason: "ended" });
  return session;
}

/** An input as the interceptors leave it, behind their records. */
async function screened(call: Starter, session: SessionRecord, input: Input) {
  const { tenant, id, settings, progress } = session;
  requireUnblocked(call.blocks, session, "send a message");
  const answered = input.type === "user.custom_tool_result" ? [input.custom_tool_use_id] : [];
  const calls = await findCalls(call.store, session, answered);
  const intercepted = await intercept(
    call,
    { session: { tenant, id }, settings, marks: progress.marks },
    [input],
    calls,
  );
  return intercepted.flatMap((each) => [...each.records, each.input]);
}

async function opened(
  { db, blobs }: Reader,
  { actor, now }: Starter,
  session: SessionRecord,
  { id, session_name }: InvocationTag,
): Promise<InvocationView> {
  const { tenant, agent_id, agent_version, thread, logged_seq } = session;
  // Read without its lock, which every invocation of the agent would queue for. A change that is missed is told later.
  const abilities = isAsPublished(session.settings) && (await findAbilities({ db, blobs }, tenant, agent_id));
  return {
    invocation: {
      type: "invocation",
      id,
      session_id: session.id,
      session_name: session_name ?? null,
      agent_id,
      agent_version,
      instance_id: session.settings.instance_id ?? null,
      key_id: actor,
      state: "submitted",
      waits: [],
      reply: null,
      error: null,
      abilities: abilities ? { card_version: cardVersionOf(abilities) } : null,
      created_at: timestamp(now),
      updated_at: timestamp(now),
    },
    thread,
    from: logged_seq + 1,
    seq: logged_seq,
    asks: [],
  };
}

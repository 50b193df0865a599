import { LRUCache } from "lru-cache";
import { z } from "zod";
import { purposeName } from "../../protocol/agent.ts";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import { sessionKey } from "../../protocol/ids.ts";
import { hasEnded, isAtRest } from "../../protocol/invocation.ts";
import type { JsonObject } from "../../protocol/json.ts";
import { KeyedMutex } from "../../protocol/keyed-mutex.ts";
import { limits } from "../../protocol/limits.ts";
import { starterIds } from "../../protocol/starter.ts";
import {
  isReadingTool,
  type SandboxToolName,
  sandboxToolDescriptions,
  sandboxToolInputs,
  sandboxToolNames,
} from "../../protocol/tools.ts";
import { callMessage } from "../../session/direct.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { findOpenInvocation } from "../../store/invocations/invocations.ts";
import { findSession, type SessionRecord } from "../../store/sessions/sessions.ts";
import type { Reader } from "../../store/store.ts";
import { commitStaged } from "../change.ts";
import { invoke } from "../invocations/invoke.ts";
import { requireEnvironment } from "../lookup.ts";
import { stageSession } from "../managed/start.ts";
import { submitChanges } from "../sandboxes/attach.ts";
import { outcomeOf, waiting, watched } from "./outcome.ts";
import { type ServedTool, servedTool, structured, type ToolUse } from "./tool.ts";

/** A client's sandbox is a direct session, and each of its calls an invocation there. */

const scopes = ["sessions:write"] as const;
const named = { session_id: z.string().describe("From create_sandbox.") };

/** A model makes calls side by side, and a session takes one invocation at a time. */
const mutex = new KeyedMutex();
/** One of these that is still open has outlasted its own caller's wait, and is not waited for again. */
const begunHere = new LRUCache<string, true>({ max: limits.directCallsRememberedMax });

async function requireOwn(reader: Reader, { tenant, actor }: ToolUse, id: string): Promise<SessionRecord> {
  const session = await findSession(reader, { tenant, id });
  if (!session?.settings.is_direct || session.key_id !== actor) throw notFound("sandbox of this key's", id);
  return session;
}

/** The calls that came to other nodes are not in `mutex`. Those that the session is busy with are waited for here. */
async function inTurn(use: ToolUse, session: SessionRecord, begin: () => Promise<InvocationView>, seconds?: number) {
  for (let tries = 1; ; tries++) {
    if (use.cancelled.aborted) throw invalid("The call was withdrawn before its turn.");
    try {
      const view = await begin();
      begunHere.set(view.invocation.id, true);
      return view;
    } catch (error) {
      const isBusy = error instanceof ApiError && error.reason === "busy";
      if (!isBusy || !use.store.news.isShared || tries > limits.directCallsAheadMax) throw error;
      const ahead = await findOpenInvocation(use.store, session);
      if (ahead && begunHere.has(ahead.invocation.id)) throw error;
      if (ahead && !hasEnded((await watched(use, ahead, seconds, isAtRest)).invocation)) throw error;
    }
  }
}

function directTool(name: SandboxToolName): ServedTool {
  const { shape }: { shape: z.ZodRawShape } = sandboxToolInputs[name];
  return servedTool<JsonObject & { session_id: string; wait_seconds?: number }>({
    name,
    description: sandboxToolDescriptions[name],
    annotations: { readOnlyHint: isReadingTool(name) },
    input: z.strictObject({ ...shape, ...named, ...waiting }),
    scopes,
    async run(use, { session_id, wait_seconds, ...input }) {
      const session = await requireOwn(use.store, use, session_id);
      const agent = { type: "agent", id: session.agent_id, version: session.agent_version } as const;
      const start = { agent, environment_id: session.environment_id, is_direct: true } as const;
      return mutex.run(sessionKey(session), async () => {
        const message = { content: callMessage(name, input), sessionId: session_id };
        const begin = () => invoke({ ...use, now: Date.now() }, { start }, message);
        return outcomeOf(use, await inTurn(use, session, begin, wait_seconds), wait_seconds);
      });
    },
  });
}

export const sandboxTools = [
  servedTool({
    name: "create_sandbox",
    description: `Get a Linux sandbox, for ${sandboxToolNames.join(", ")}. Its files last until close_sandbox.`,
    annotations: { destructiveHint: false },
    input: z.strictObject({
      environment_id: z.string().default(starterIds.environment).describe("Decides its packages and its network."),
      agent_id: z.string().optional().describe("The agent whose rules for these tools apply."),
      purpose: purposeName.optional().describe("One of that agent's purposes."),
    }),
    scopes,
    async run(use, { environment_id, agent_id: agent = use.agentIds?.[0] ?? starterIds.agent, purpose }) {
      const { config } = await requireEnvironment(use.store, use.tenant, environment_id);
      if (config.type === "self_hosted")
        throw invalid("environment_id: is self-hosted, and has no sandboxes of Drover's");
      const start = { agent, environment_id, title: "MCP sandbox", drover: { purpose } };
      const staged = await stageSession(use, { ...start, is_invoked: true, is_direct: true });
      const { id } = await commitStaged(staged, (change) => use.store.transaction(change));
      return structured({ session_id: id });
    },
  }),
  ...sandboxToolNames.map(directTool),
  servedTool({
    name: "close_sandbox",
    description: "End a sandbox and its processes.",
    annotations: { idempotentHint: true },
    input: z.strictObject(named),
    scopes,
    run: (use, { session_id }) =>
      use.store.transaction(async (tx) => {
        const session = await requireOwn(tx, use, session_id);
        if (session.status !== "idle" && !session.archived_at)
          throw invalid("A call is still running. Wait for it, or use cancel_invocation.");
        if (!session.archived_at) await submitChanges(tx, session, use, [{ type: "session.archived" }]);
        return structured({ session_id, closed: true });
      }),
  }),
];

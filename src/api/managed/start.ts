import { isDeepStrictEqual } from "node:util";
import type { SessionAgent } from "../../protocol/agent.ts";
import type { Environment } from "../../protocol/environment.ts";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { SentInput } from "../../protocol/inputs.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import type { AgentChoice, SessionCreate } from "../../protocol/session.ts";
import type { TextGate } from "../../protocol/text.ts";
import { directAgent } from "../../session/direct.ts";
import { agentsOf } from "../../session/threads/common.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { blobFolderOf } from "../../store/log.ts";
import { createSession, type SessionRecord } from "../../store/sessions/sessions.ts";
import { stageFolder } from "../../store/staged-folders.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { inlineFiles } from "../files/inline.ts";
import { requireAttachable } from "../identity/attaching.ts";
import { requireAgentInReach, requireScope } from "../identity/reach.ts";
import { requireAgent, requireEnvironment, requireLive } from "../lookup.ts";
import type { Services, Staged } from "../route.ts";
import { attach, handToolsOf, newSandbox, specOf, submitChanges } from "../sandboxes/attach.ts";
import { screenSkills } from "../skills/screen.ts";
import { attachCredentials } from "../vaults/attach.ts";
import { queueWork } from "../work/queue.ts";
import { requireFitForWorker, requireSkillsFitForWorker } from "../work/sessions.ts";
import { requirePrices } from "./budgets.ts";
import { intercept } from "./intercept.ts";
import { sessionAgentOf } from "./multiagent.ts";
import { normaliseExtras, normaliseModel, normaliseSkills, normaliseTools, patched, updatedText } from "./normalise.ts";
import { mountAll } from "./resources.ts";
import { requireAllSound, requireGradable, requirePurpose } from "./soundness.ts";

/** Who starts a session, and when. It need not be a request. */
export type Starter = Services & Caller & { readonly now: number; readonly gate: TextGate };

/** What a request may ask for, and what only a deployment or an invocation adds. */
export interface Start extends Omit<SessionCreate, "initial_events"> {
  readonly initial_events?: readonly SentInput[];
  readonly deployment_id?: string;
  readonly is_invoked?: true;
  readonly instance_id?: string;
  readonly is_direct?: true;
  /** What `environment_id` said when an instance was deployed. */
  readonly environment?: Pick<Environment, "id" | "config" | "drover">;
  readonly hops?: number;
}

export async function pinAgent(
  call: Caller & Pick<Services, "store" | "models">,
  choice: AgentChoice,
): Promise<SessionAgent> {
  const { store, tenant, models } = call;
  const chosen = typeof choice === "string" ? ({ type: "agent", id: choice, version: undefined } as const) : choice;
  requireAgentInReach(call, chosen.id);
  const stored = await requireAgent(store, tenant, chosen.id, chosen.version);
  if (stored.archived_at)
    throw invalid(`agent: ${stored.id} is archived, and so cannot start sessions`, "agent_archived");
  const agent = await sessionAgentOf(store, tenant, stored);
  if (chosen.type === "agent") return agent;
  const overridden = {
    ...agent,
    model: chosen.model ? normaliseModel(chosen.model, models, "agent.model") : agent.model,
    system: updatedText(agent.system, chosen.system),
    mcp_servers: chosen.mcp_servers ?? agent.mcp_servers,
    skills: chosen.skills ? normaliseSkills(chosen.skills) : agent.skills,
    drover: normaliseExtras(agent.drover, chosen.drover, models, "agent.drover"),
    tools: chosen.tools ? normaliseTools(chosen.tools, "agent.tools") : agent.tools,
  };
  requireSamePolicy(call, agent, overridden);
  return overridden;
}

/** These fields hold what the agent may do, so changing them for one session is as good as rewriting the agent. */
export function requireSamePolicy(caller: Caller, before: SessionAgent, after: SessionAgent): void {
  const stored = (value: unknown): unknown => JSON.parse(JSON.stringify(value));
  for (const field of ["tools", "mcp_servers", "skills", "drover"] as const)
    if (!isDeepStrictEqual(stored(before[field]), stored(after[field])))
      requireScope(caller, "agents:write", `Changing agent.${field} for a session`);
}

/** Checks all that a new session is given, with the starter's rights, and prepares the change that makes it. */
export async function stageSession(call: Starter, body: Start): Promise<Staged<SessionRecord>> {
  const { store, tenant, now } = call;
  const { end_user = null, purpose, expires_in_seconds } = body.drover ?? {};
  const pinned = await pinAgent(call, body.agent);
  const agent = body.is_direct ? directAgent(pinned) : pinned;
  if (body.vault_ids?.length) requireScope(call, "vaults:use", "Attaching a vault");
  const resources = body.resources ?? [];
  await requireAttachable(store, call, end_user, resources);
  await requireAllSound(agent, call);
  requirePurpose(agent, purpose, "drover.purpose");
  requireGradable(agent, body.initial_events ?? [], "initial_events");
  if (body.budget) await requirePrices(agent, call.models);
  const ref = { tenant, id: newId("sesn") };
  const owner = { key_id: call.actor, end_user };
  requireUnblocked(call.blocks, { ...ref, settings: { agent, owner } }, "start a session");
  const scene = { session: ref, settings: { agent, owner, purpose }, marks: [] };
  const events = await intercept(
    call,
    scene,
    await inlineFiles(store, call, end_user, body.initial_events ?? [], "initial_events"),
  );
  const hand_tools = await handToolsOf(call.sandboxes.hands, agent);
  const screened = await screenSkills(call, agent);
  // Files and skills are copied to the session's blobs as they are found good, and a large first entry is one too.
  const mayHaveBlobs =
    resources.length > 0 ||
    agentsOf(agent).some(({ skills }) => skills.length > 0) ||
    jsonBytesOf([agent, hand_tools, body]) > limits.inlinePayloadBytesMax / 2;
  // Other sessions are spared a commit, and their refusals a request to S3.
  const staged = mayHaveBlobs ? await stageFolder(store, blobFolderOf(ref)) : undefined;
  return {
    discard: async (tx) => staged?.discard(tx),
    async change(tx) {
      await staged?.keep(tx);
      const present = requireLive(await requireEnvironment(tx, tenant, body.environment_id));
      const { environment = present } = body;
      const isSelfHosted = environment.config.type === "self_hosted";
      if (isSelfHosted) requireFitForWorker(agent, body);
      const mounted = await mountAll(tx, ref, screened.agent, resources, now);
      if (isSelfHosted) requireSkillsFitForWorker(mounted.skills);
      const attaching = { session: ref, endUser: end_user, vaultIds: body.vault_ids ?? [], resources, now };
      const credentials = await attachCredentials(tx, call, attaching);
      let session = await createSession(
        tx,
        { ...call, ...ref },
        {
          // A worker fetches skills later, and must get the versions that were scanned.
          agent: isSelfHosted ? screened.agent : agent,
          owner,
          purpose,
          environment_id: environment.id,
          self_hosted: isSelfHosted || undefined,
          sandboxes: isSelfHosted ? [] : [await newSandbox(tx, ref, mainSandbox, specOf(environment, mounted), now)],
          deployment_id: body.deployment_id,
          is_invoked: body.is_invoked,
          instance_id: body.instance_id,
          hops: body.hops,
          priority: body.drover?.priority,
          is_direct: body.is_direct,
          title: body.title || null,
          metadata: body.metadata ?? {},
          budget: body.budget ?? null,
          limits: patched({}, body.drover?.limits),
          hand_tools,
          can_search: call.canSearch || undefined,
          expires_at: expires_in_seconds && now + expires_in_seconds * 1000,
          ...mounted,
          ...credentials,
        },
      );
      if (isSelfHosted) await queueWork(tx, session, now);
      for (const params of body.drover?.sandboxes ?? []) session = await attach(tx, session, params, call);
      session = await submitChanges(tx, session, call, [
        ...screened.warnings,
        ...events.flatMap(({ records, input }) => [...records, input]),
      ]);
      await call.admission.quotas.admitSession(tx, session);
      return session;
    },
  };
}

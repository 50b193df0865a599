import { Refused } from "../../net/guard.ts";
import type { PushParams } from "../../protocol/a2a/requests.ts";
import type { PushConfig } from "../../protocol/a2a/wire.ts";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import { type Invocation, isAtRest } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import { timestamp } from "../../protocol/time.ts";
import type { PushEndpoint } from "../../protocol/webhooks.ts";
import { appendRecords } from "../../store/audit/trail.ts";
import type { Transaction } from "../../store/store.ts";
import { deleteEndpoint } from "../../store/webhooks/endpoints.ts";
import { listPushes, pushTo } from "../../store/webhooks/pushes.ts";
import { requireInvocation } from "../invocations/read.ts";
import { requireSession } from "../lookup.ts";
import type { AgentCall } from "./call.ts";
import { A2aError } from "./errors.ts";
import { requireTask } from "./tasks.ts";

/** A push configuration is a webhook endpoint that hears of one task. */

function configOf({ url, push: { name, invocation_id, scheme } }: PushEndpoint): PushConfig {
  return { id: name, taskId: invocation_id, url, authentication: scheme ? { scheme } : undefined };
}

/** Each delivery is checked again. A name that does not resolve now may do so by then. */
export async function requireReachable({ guarded, tenant }: AgentCall, url: string): Promise<void> {
  await guarded.vet({ tenant }, new URL(url)).catch((error: unknown) => {
    if (error instanceof Refused) throw invalid(`The push URL is refused: ${error.message}.`);
  });
}

/** The caller has locked the session. One with the same id is replaced. */
export async function addPush(tx: Transaction, call: AgentCall, invocation: Invocation, params: PushParams) {
  const { tenant, actor, now, version, agentUrl, vaults } = call;
  const { id: invocation_id, session_id, agent_id } = invocation;
  const id = newId("push");
  // Version 0.3 asks for a task's one configuration by the task's own id.
  const { id: name = version === "0.3" ? invocation_id : id, url, token = "", authentication } = params;
  const present = await listPushes(tx, tenant, invocation_id);
  const replaced = present.find(({ push }) => push.name === name);
  if (replaced) await deleteEndpoint(tx, { tenant, id: replaced.id });
  else if (present.length >= limits.pushesPerTaskMax)
    throw invalid(`A task has at most ${limits.pushesPerTaskMax} push configurations.`);

  const endpoint: PushEndpoint = {
    type: "webhook_endpoint",
    id,
    url,
    description: null,
    event_types: [],
    enabled: true,
    previous_secret_expires_at: null,
    created_at: timestamp(now),
    updated_at: timestamp(now),
    push: {
      name,
      invocation_id,
      session_id,
      key_id: actor,
      version,
      agent_url: agentUrl,
      scheme: authentication?.scheme,
    },
  };
  await vaults.safe.savePush(tx, tenant, endpoint, { token, credentials: authentication?.credentials ?? "" });
  // It may have come to rest just before its caller asked to be told.
  if (isAtRest(invocation)) await pushTo(tx, tenant, [endpoint], invocation);
  await audit(tx, call, { agent_id, session_id, subject: id }, "POST");
  return configOf(endpoint);
}

function audit(tx: Transaction, { tenant, actor, now }: AgentCall, about: Record<string, string>, method: string) {
  const detail = { route: `${method} /a2a/:agent/tasks/:task/pushNotificationConfigs` };
  return appendRecords(tx, tenant, [{ type: "api.changed", at: now, actor, ...about, outcome: "200", detail }]);
}

export async function createPush(call: AgentCall, taskId: string, params: PushParams): Promise<PushConfig> {
  const { session_id } = (await requireTask(call, taskId)).invocation;
  await requireReachable(call, params.url);
  return call.store.transaction(async (tx) => {
    await requireSession(tx, call.tenant, session_id);
    return addPush(tx, call, (await requireInvocation(tx, call, taskId)).invocation, params);
  });
}

export async function pushesOf(call: AgentCall, taskId: string): Promise<PushConfig[]> {
  await requireTask(call, taskId);
  return (await listPushes(call.store, call.tenant, taskId)).map(configOf);
}

export async function requirePush(call: AgentCall, taskId: string, id: string): Promise<PushConfig> {
  const config = (await pushesOf(call, taskId)).find((each) => each.id === id);
  if (!config) throw new A2aError("TASK_NOT_FOUND", `Task ${taskId} has no push configuration ${JSON.stringify(id)}.`);
  return config;
}

/** One that is already gone is no error. */
export async function deletePush(call: AgentCall, taskId: string, name: string): Promise<void> {
  const { store, tenant } = call;
  const { agent_id, session_id } = (await requireTask(call, taskId)).invocation;
  await store.transaction(async (tx) => {
    const id = (await listPushes(tx, tenant, taskId)).find(({ push }) => push.name === name)?.id;
    if (!id) return;
    await deleteEndpoint(tx, { tenant, id });
    await audit(tx, call, { agent_id, session_id, subject: id }, "DELETE");
  });
}

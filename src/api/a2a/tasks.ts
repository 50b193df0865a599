import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { ListRequest } from "../../protocol/a2a/requests.ts";
import { artifactsOf, messageFrom, sessionIn, taskOf } from "../../protocol/a2a/task.ts";
import { type Artifact, type Task, type TaskEvent, taskStates } from "../../protocol/a2a/wire.ts";
import { invalid } from "../../protocol/errors.ts";
import { hasEnded, invocationStates, isAtRest } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { countInvocations, outputsOf } from "../../store/invocations/invocations.ts";
import { cancel } from "../invocations/cancel.ts";
import { follow } from "../invocations/follow.ts";
import { invocationCursor, pageOfInvocations } from "../invocations/page.ts";
import { historyOf, requireInvocation } from "../invocations/read.ts";
import type { AgentCall } from "./call.ts";
import { A2aError } from "./errors.ts";

export function requireTask(call: AgentCall, id: string): Promise<InvocationView> {
  return requireInvocation(call.store, call, id, call.agent.id);
}

async function artifactsNow(
  { store, tenant, agentUrl }: AgentCall,
  { invocation }: InvocationView,
): Promise<Artifact[]> {
  return artifactsOf(invocation, await outputsOf(store, tenant, invocation), agentUrl);
}

export async function shown(call: AgentCall, view: InvocationView, historyLength = Infinity, hasArtifacts = true) {
  const history = await historyOf(call.store, call.tenant, view, Math.min(historyLength, limits.taskHistoryMax));
  return {
    ...taskOf(view.invocation),
    artifacts: hasArtifacts ? await artifactsNow(call, view) : undefined,
    history: history.length > 0 ? history.map((said) => messageFrom(view.invocation, said)) : undefined,
  } satisfies Task;
}

export async function listTasks(call: AgentCall, request: ListRequest) {
  const { store, tenant, actor, agent } = call;
  const { status = "TASK_STATE_UNSPECIFIED", pageSize, historyLength = 0, includeArtifacts = false } = request;
  const after = z.safeParse(invocationCursor, request.pageToken);
  if (after.error) throw invalid("pageToken: is not a token of this listing");
  const state = invocationStates.find((each) => taskStates[each] === status);
  if (!state && status !== "TASK_STATE_UNSPECIFIED") return { tasks: [], nextPageToken: "", pageSize, totalSize: 0 };
  const { contextId, statusTimestampAfter: updatedSince } = request;
  const filter = { keyId: actor, agentIds: [agent.id], ...sessionIn(contextId), state, updatedSince };
  const page = await pageOfInvocations(store, tenant, filter, { limit: pageSize, after: after.data });
  const tasks: Task[] = [];
  for (const view of page.views) tasks.push(await shown(call, view, historyLength, includeArtifacts));
  const totalSize = await countInvocations(store, tenant, filter);
  return { tasks, nextPageToken: page.next_page ?? "", pageSize, totalSize };
}

export async function cancelTask(call: AgentCall, id: string): Promise<Task> {
  const before = await requireTask(call, id);
  const view = hasEnded(before.invocation) ? before : await cancel(call, before);
  const { invocation } = view;
  if (hasEnded(before.invocation) || (hasEnded(invocation) && invocation.state !== "canceled"))
    throw new A2aError("TASK_NOT_CANCELABLE", `Task ${id} has already ended (${invocation.state}).`);
  return shown(call, view);
}

export interface StreamedEvent {
  readonly event: TaskEvent;
  readonly isLast: boolean;
}

/** A snapshot, and then each change, until the task ends or comes to wait. One that waits already is followed on. */
export async function* eventsOf(
  call: AgentCall,
  start: InvocationView,
  historyLength?: number,
): AsyncGenerator<StreamedEvent> {
  const task = await shown(call, start, historyLength);
  yield { event: { task }, isLast: false };
  const ids = { taskId: task.id, contextId: task.contextId };
  let told: Pick<Task, "status" | "metadata"> = { status: task.status, metadata: task.metadata };
  let before = start.invocation;
  for await (const view of follow(call, start, call.signal)) {
    const { invocation } = view;
    const isLast = isAtRest(invocation) && invocation.state !== before.state;
    before = invocation;
    for (const artifact of isLast ? await artifactsNow(call, view) : [])
      if (!task.artifacts?.some((known) => isDeepStrictEqual(known, artifact)))
        yield { event: { artifactUpdate: { ...ids, artifact, lastChunk: true } }, isLast: false };
    const { status, metadata } = taskOf(invocation);
    if (isDeepStrictEqual(told, { status, metadata })) continue;
    told = { status, metadata };
    yield { event: { statusUpdate: { ...ids, ...told } }, isLast };
    if (isLast) return;
  }
}

export async function subscribe(call: AgentCall, id: string): Promise<AsyncGenerator<StreamedEvent>> {
  const view = await requireTask(call, id);
  if (hasEnded(view.invocation))
    throw new A2aError("UNSUPPORTED_OPERATION", `Task ${id} has ended (${view.invocation.state}). Get it instead.`);
  return eventsOf(call, view);
}

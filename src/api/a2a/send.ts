import type { SendRequest } from "../../protocol/a2a/requests.ts";
import { sessionIn } from "../../protocol/a2a/task.ts";
import type { Message, Task } from "../../protocol/a2a/wire.ts";
import { hopsIn } from "../../protocol/delegation.ts";
import { isAtRest } from "../../protocol/invocation.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { waitFor } from "../invocations/follow.ts";
import { invoke, type Target } from "../invocations/invoke.ts";
import { publicationOf, targetOf } from "../invocations/published.ts";
import { Uploads } from "../invocations/uploads.ts";
import type { AgentCall } from "./call.ts";
import { contentOf } from "./content.ts";
import { handoffIn } from "./handoff.ts";
import { addPush, requireReachable } from "./pushes.ts";
import { eventsOf, type StreamedEvent, shown } from "./tasks.ts";

/** The message, its files and its push configuration are kept together, or none is. */
async function accept(call: AgentCall, { message, configuration }: SendRequest): Promise<InvocationView> {
  await using uploads = new Uploads(call);
  const content = await contentOf(call, message.parts, uploads);
  const push = configuration?.taskPushNotificationConfig;
  if (push) await requireReachable(call, push.url);
  const published = targetOf(call.agent);
  const target: Target = {
    ...published,
    start: { ...published.start, hops: hopsIn(message.metadata) },
    async onAccept(tx, { invocation }) {
      await uploads.mount(tx, invocation.session_id);
      if (push) await addPush(tx, call, invocation, push);
    },
  };
  const { messageId, contextId, taskId: invocationId } = message;
  return await invoke(call, target, {
    content,
    messageId,
    ...sessionIn(contextId),
    invocationId,
    bring: handoffIn(call, message),
  });
}

export async function send(call: AgentCall, request: SendRequest): Promise<{ task: Task } | { message: Message }> {
  const { returnImmediately, historyLength } = request.configuration ?? {};
  const accepted = await accept(call, request);
  const view = returnImmediately ? accepted : await waitFor(call, accepted, call.signal);
  const task = await shown(call, view, historyLength);
  const { message } = task.status;
  const isPlain = view.invocation.state === "completed" && task.artifacts?.length === 1;
  return message && isPlain && publicationOf(call.agent)?.plain_replies ? { message } : { task };
}

export async function sendStreaming(call: AgentCall, request: SendRequest): Promise<AsyncGenerator<StreamedEvent>> {
  const view = await accept(call, request);
  // A repeat may find its task at rest, and then the snapshot is all that there is to say.
  const signal = isAtRest(view.invocation) ? AbortSignal.abort() : call.signal;
  return eventsOf({ ...call, signal }, view, request.configuration?.historyLength);
}

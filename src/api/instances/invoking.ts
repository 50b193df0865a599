import { z } from "zod";
import { type InvocationResult, invocationCreate, waitSeconds } from "../../protocol/instance.ts";
import { isCallersMove } from "../../protocol/invocation.ts";
import { limits } from "../../protocol/limits.ts";
import type { InvocationView } from "../../session/invocation.ts";
import { readContent } from "../../store/files.ts";
import { download } from "../download.ts";
import { eventStream, whileOpen } from "../event-stream.ts";
import { cancel } from "../invocations/cancel.ts";
import { follow, waitFor } from "../invocations/follow.ts";
import { invoke } from "../invocations/invoke.ts";
import { requireInvocation, requireOutput, resultOf } from "../invocations/read.ts";
import { type Call, route } from "../route.ts";
import { requireTarget } from "./target.ts";

/** Invocations over plain HTTP, of an instance or of a published agent. */

type Asking = Call<string, unknown, unknown>;

async function send(call: Call<"/:agent", unknown, z.infer<typeof invocationCreate>>): Promise<InvocationView> {
  const { message, instance_id, message_id, session_id, invocation_id } = call.body;
  const target = await requireTarget(call, call.params.agent, instance_id);
  return invoke(call, target, {
    content: message,
    messageId: message_id,
    sessionId: session_id,
    invocationId: invocation_id,
  });
}

function named(call: Call<"/:agent/:invocation", unknown, unknown>): Promise<InvocationView> {
  return requireInvocation(call.store, call, call.params.invocation, call.params.agent);
}

/** The work goes on if the wait runs out, or the client leaves. */
async function after(call: Asking, view: InvocationView, seconds: number, isReached?: typeof isCallersMove) {
  const signal = whileOpen(call, seconds * 1000);
  return resultOf(call, seconds > 0 ? await waitFor(call, view, signal, isReached) : view);
}

/** Each frame is the whole invocation, so a client that comes back has missed nothing that it needs. */
function stream(call: Asking, start: InvocationView): Promise<Response> {
  return eventStream(call, {}, async (write, signal) => {
    let shown = "";
    async function show(view: InvocationView): Promise<boolean> {
      const text = JSON.stringify(view.invocation);
      if (text !== shown) await write(`event: message\ndata: ${JSON.stringify(await resultOf(call, view))}\n\n`);
      shown = text;
      return isCallersMove(view.invocation);
    }
    if (await show(start)) return;
    for await (const view of follow(call, start, signal)) if (await show(view)) return;
  });
}

export const invokingRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/invoke",
    summary: "Invoke an instance or a published agent, and wait for its answer or not",
    body: invocationCreate.extend({ wait_seconds: waitSeconds.default(limits.invocationWaitMs / 1000) }),
    handle: async (call): Promise<InvocationResult> => after(call, await send(call), call.body.wait_seconds),
  }),
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/invoke/stream",
    summary: "Invoke an instance or a published agent, and stream each change",
    body: invocationCreate,
    produces: "text/event-stream",
    handle: async (call) => stream(call, await send(call)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/agents/:agent/invocations/:invocation",
    summary: "Get an invocation that this key started, or wait for it",
    query: z.strictObject({ wait_seconds: z.coerce.number<number>().pipe(waitSeconds).default(0) }),
    handle: async (call): Promise<InvocationResult> =>
      after(call, await named(call), call.query.wait_seconds, isCallersMove),
  }),
  route({
    method: "GET",
    path: "/drover/v1/agents/:agent/invocations/:invocation/stream",
    summary: "Stream each change of an invocation",
    produces: "text/event-stream",
    handle: async (call) => stream(call, await named(call)),
  }),
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/invocations/:invocation/cancel",
    summary: "Cancel an invocation",
    handle: async (call): Promise<InvocationResult> => resultOf(call, await cancel(call, await named(call))),
  }),
  route({
    method: "GET",
    path: "/drover/v1/agents/:agent/invocations/:invocation/outputs/:output",
    summary: "Download a file that an invocation wrote",
    produces: "*/*",
    async handle(call) {
      const { store, tenant, params } = call;
      const file = await requireOutput(store, tenant, await named(call), params.output);
      return download(await readContent(store, file), file.metadata.filename, file.metadata.mime_type);
    },
  }),
];

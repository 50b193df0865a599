import type { z } from "zod";
import * as legacy from "../../protocol/a2a/legacy.ts";
import * as request from "../../protocol/a2a/requests.ts";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import type { JsonObject } from "../../protocol/json.ts";
import type { AgentCall } from "./call.ts";
import { A2aError } from "./errors.ts";
import { createPush, deletePush, pushesOf, requirePush } from "./pushes.ts";
import { send, sendStreaming } from "./send.ts";
import { cancelTask, listTasks, requireTask, type StreamedEvent, shown, subscribe } from "./tasks.ts";

/** The operations, by the names that JSON-RPC has for them. */

export type Outcome = object | null | AsyncGenerator<StreamedEvent>;
export type Operation = (call: AgentCall, params: JsonObject) => Promise<Outcome>;

function taking<Request, Reply>(
  schema: z.ZodType<Request>,
  perform: (call: AgentCall, request: Request) => Promise<Reply>,
) {
  return async (call: AgentCall, params: JsonObject): Promise<Reply> => {
    const { data, error } = schema.safeParse(params);
    if (error) throw invalid(describeProblem(error, "params"));
    if (params.tenant && params.tenant !== call.tenant) throw invalid("tenant: the key decides it. Leave it out.");
    return perform(call, data);
  };
}

function streaming<Request, Reply>(perform: (call: AgentCall, request: Request) => Promise<Reply>) {
  return (call: AgentCall, request: Request) => {
    call.admission.streams.admit(call, call.raw.response);
    return perform(call, request);
  };
}

export const methods = {
  SendMessage: taking(request.sendRequest, send),
  SendStreamingMessage: taking(request.sendRequest, streaming(sendStreaming)),
  GetTask: taking(request.taskRequest, async (call, { id, historyLength }) =>
    shown(call, await requireTask(call, id), historyLength),
  ),
  ListTasks: taking(request.listRequest, listTasks),
  CancelTask: taking(request.taskRequest, (call, { id }) => cancelTask(call, id)),
  SubscribeToTask: taking(
    request.taskRequest,
    streaming((call, { id }) => subscribe(call, id)),
  ),
  CreateTaskPushNotificationConfig: taking(request.pushCreateRequest, (call, { taskId, ...params }) =>
    createPush(call, taskId, params),
  ),
  GetTaskPushNotificationConfig: taking(request.pushRequest, (call, { taskId, id }) => requirePush(call, taskId, id)),
  ListTaskPushNotificationConfigs: taking(request.pushListRequest, async (call, { taskId }) => ({
    configs: await pushesOf(call, taskId),
    nextPageToken: "",
  })),
  DeleteTaskPushNotificationConfig: taking(request.pushRequest, (call, { taskId, id }) =>
    deletePush(call, taskId, id).then(() => ({})),
  ),
  GetExtendedAgentCard: () =>
    Promise.reject(new A2aError("UNSUPPORTED_OPERATION", "This agent has no extended card. Its card says all.")),
} satisfies Record<string, Operation>;

const named = ({ id, pushNotificationConfigId = id }: JsonObject) => ({ taskId: id, id: pushNotificationConfigId });

export const legacyMethods: Record<string, Operation> = {
  async "message/send"(call, params) {
    const reply = await methods.SendMessage(call, legacy.sendFromLegacy(params));
    return "task" in reply ? legacy.legacyTask(reply.task) : legacy.legacyMessage(reply.message);
  },
  "message/stream": (call, params) => methods.SendStreamingMessage(call, legacy.sendFromLegacy(params)),
  "tasks/get": (call, params) => methods.GetTask(call, params).then(legacy.legacyTask),
  "tasks/cancel": (call, params) => methods.CancelTask(call, params).then(legacy.legacyTask),
  "tasks/resubscribe": methods.SubscribeToTask,
  "tasks/pushNotificationConfig/set": (call, { taskId, pushNotificationConfig }) =>
    methods
      .CreateTaskPushNotificationConfig(call, { ...legacy.pushFromLegacy(pushNotificationConfig), taskId })
      .then(legacy.legacyPush),
  "tasks/pushNotificationConfig/get": (call, params) =>
    methods.GetTaskPushNotificationConfig(call, named(params)).then(legacy.legacyPush),
  "tasks/pushNotificationConfig/list": async (call, params) =>
    (await methods.ListTaskPushNotificationConfigs(call, named(params))).configs.map(legacy.legacyPush),
  "tasks/pushNotificationConfig/delete": (call, params) =>
    methods.DeleteTaskPushNotificationConfig(call, named(params)).then(() => null),
  "agent/getAuthenticatedExtendedCard": methods.GetExtendedAgentCard,
};

/** The methods of the protocol's first draft, each with what took its place in 1.0 and in 0.3. */
export const successors: Record<string, readonly [keyof typeof methods, string]> = {
  "tasks/send": ["SendMessage", "message/send"],
  "tasks/sendSubscribe": ["SendStreamingMessage", "message/stream"],
  "tasks/pushNotification/set": ["CreateTaskPushNotificationConfig", "tasks/pushNotificationConfig/set"],
  "tasks/pushNotification/get": ["GetTaskPushNotificationConfig", "tasks/pushNotificationConfig/get"],
};

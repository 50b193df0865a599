import { invalid } from "../../protocol/errors.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { clip } from "../../protocol/text.ts";
import { readQuery } from "../request.ts";
import { A2aError } from "./errors.ts";
import { answer, type Entering, enter, readBody, requireVersion } from "./exchange.ts";
import { methods, type Operation } from "./methods.ts";

/** The HTTP+JSON binding. Its paths have colons of their own, so they are matched here and not by the router. */
const operations: readonly (readonly [RegExp, Operation])[] = [
  [/^POST message:send$/, methods.SendMessage],
  [/^POST message:stream$/, methods.SendStreamingMessage],
  [/^GET tasks$/, methods.ListTasks],
  [/^POST tasks\/(?<id>[^/]+):cancel$/, methods.CancelTask],
  [/^(GET|POST) tasks\/(?<id>[^/]+):subscribe$/, methods.SubscribeToTask],
  [/^GET tasks\/(?<id>[^/]+)$/, methods.GetTask],
  [/^POST tasks\/(?<taskId>[^/]+)\/pushNotificationConfigs$/, methods.CreateTaskPushNotificationConfig],
  [/^GET tasks\/(?<taskId>[^/]+)\/pushNotificationConfigs$/, methods.ListTaskPushNotificationConfigs],
  [/^GET tasks\/(?<taskId>[^/]+)\/pushNotificationConfigs\/(?<id>[^/]+)$/, methods.GetTaskPushNotificationConfig],
  [/^DELETE tasks\/(?<taskId>[^/]+)\/pushNotificationConfigs\/(?<id>[^/]+)$/, methods.DeleteTaskPushNotificationConfig],
  [/^GET extendedAgentCard$/, methods.GetExtendedAgentCard],
];

export async function serveRest(entering: Entering): Promise<Response> {
  const { request } = entering.raw;
  const entered = await enter(entering);
  const line = `${request.method.replace("HEAD", "GET")} ${new URL(request.url).pathname.split("/").slice(3).join("/")}`;
  const [pattern, operation] = operations.find(([each]) => each.test(line)) ?? [];
  if (!pattern || !operation) throw new A2aError("METHOD_NOT_FOUND", `A2A 1.0 has no operation ${clip(line, 200)}.`);
  const call = { ...entered, version: requireVersion(request, ["1.0"]) };
  const given = request.method === "POST" ? await readBody(entering) : call.gate.clean(readQuery(request.url));
  if (!isJsonObject(given)) throw invalid("The request body must be an object.");
  const named = Object.entries(pattern.exec(line)?.groups ?? {}).map(([name, text]) => [name, decoded(text)] as const);
  const outcome = await operation(call, { ...given, ...Object.fromEntries(named) });
  return answer(call, outcome, { reply: (result) => result, event: ({ event }) => event });
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid("The path is not well encoded.");
  }
}

import { beforeAll, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { Holder, newTenant } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { endpoints, never, startReceiver } from "../webhooks/receiver.ts";
import { message, published, question, stateOf } from "./support.ts";

const rig = sharedRig({ config: { egress: { allow_private: [{ host: "127.0.0.1", tenant: "default" }] } } });
let owner: Holder;
beforeAll(() => void (owner = new Holder(rig)));

const create = "CreateTaskPushNotificationConfig";

test("pushes carry the caller's credentials, outlive kill -9, and are tried again", async () => {
  using receiver = await startReceiver();
  const caller = await published(owner, steps(question, { text: "Ploughed." }));
  const authentication = { scheme: "Bearer", credentials: "canary-credentials" };
  const taskPushNotificationConfig = { id: "mine", url: receiver.url, token: "canary-token", authentication };
  const { id } = await caller.send("go", {}, { taskPushNotificationConfig });
  const heard = (state: string) => receiver.received.filter(({ event }) => stateOf(event.task) === state);
  const { headers } = await until(() => heard("INPUT_REQUIRED")[0]);
  expect(headers).toMatchObject({
    authorization: "Bearer canary-credentials",
    "x-a2a-notification-token": "canary-token",
  });

  await owner.post(`/v1/agents/${caller.agent}`, { name: "renamed" });
  await until(() => receiver.received.some(({ event }) => event.task.metadata.drover.cardVersion === "2.0.0"));

  receiver.answer = ({ event }) => (stateOf(event.task) === "COMPLETED" ? never() : 204);
  await caller.send("north", { taskId: id });
  await until(() => heard("COMPLETED").length === 1);
  receiver.answer = () => (heard("COMPLETED").length === 2 ? 500 : 204);
  await rig.server.restart("SIGKILL");
  const { event } = await until(() => heard("COMPLETED")[2]);
  expect(event.task).toMatchObject({ id, artifacts: [{ parts: [{ text: "Ploughed." }] }] });

  const { configs } = await caller.call("ListTaskPushNotificationConfigs", { taskId: id });
  expect(configs).toEqual([{ id: "mine", taskId: id, url: receiver.url, authentication: { scheme: "Bearer" } }]);
  expect(await owner.ids(endpoints)).toEqual([]);
  const stored = await rig.server.stored.text();
  expect([stored.includes(receiver.url), stored.includes("canary-")]).toEqual([true, false]);
});

test("a configuration that is deleted, or whose key is revoked, hears no more, and one of 0.3 hears 0.3", async () => {
  using receiver = await startReceiver();
  const caller = await published(owner, steps(question));
  const { id: taskId, contextId } = await caller.send("go");
  await caller.call(create, { taskId, id: "gone", url: `${receiver.url}/gone` });
  await caller.call(
    "tasks/pushNotificationConfig/set",
    { taskId, pushNotificationConfig: { url: receiver.url } },
    "0.3",
  );
  const heard = (path: string) => receiver.received.filter((each) => each.path === path);
  await until(() => receiver.received.length === 2);
  expect(heard("/hook")[0].event).toMatchObject({ kind: "task", status: { state: "input-required" } });

  await caller.call("DeleteTaskPushNotificationConfig", { taskId, id: "gone" });
  expect(await caller.refusal("GetTaskPushNotificationConfig", { taskId, id: "gone" })).toMatch(/^-32001 /);
  await owner.post(`/v1/agents/${caller.agent}`, { name: "renamed" });
  await until(() => heard("/hook").length === 2);

  // The tenant's own webhook leaves in the same commit as the push would.
  await owner.post(endpoints, { url: `${receiver.url}/owner`, event_types: ["session.status_idled"] });
  await owner.post(`/drover/v1/keys/${caller.holder.id}/revoke`);
  await owner.post(`/v1/sessions/${contextId}/events`, { events: [{ type: "user.interrupt" }] });
  await until(() => heard("/hook/owner").length > 0);
  await rig.server.restart("SIGTERM");
  expect([heard("/hook/gone").length, heard("/hook").length]).toEqual([1, 2]);
});

test("a caller whose addresses never answer holds up only its own pushes", async () => {
  using slow = await startReceiver(never);
  using quick = await startReceiver();
  const [caller, other] = [await published(owner, steps()), await published(owner, steps())];
  const { id: taskId } = await caller.send("go");
  for (let count = 0; count < limits.pushesPerTaskMax; count++) await caller.call(create, { taskId, url: slow.url });
  await other.call(create, { taskId: (await other.send("go")).id, url: quick.url });
  await until(() => quick.received.length > 0 && slow.received.length >= limits.webhookRequestsPerEndpointMax);
  expect(slow.received).toHaveLength(limits.webhookRequestsPerEndpointMax);
});

test("a push URL on a private address is refused with the reason, and nothing is kept", async () => {
  using receiver = await startReceiver();
  const tenant = await newTenant(rig, "closed");
  const caller = await published(tenant, steps());
  const configuration = { taskPushNotificationConfig: { url: receiver.url } };
  const refusal = /^-32602 The push URL is refused: 127.0.0.1 is a private address/;
  expect(await caller.refusal("SendMessage", { message: message("go"), configuration })).toMatch(refusal);
  expect(await tenant.ids("/v1/sessions")).toEqual([]);
  const { id: taskId } = await caller.send("go");
  expect(await caller.refusal(create, { taskId, url: receiver.url })).toMatch(refusal);
  expect(await caller.refusal(create, { taskId, url: receiver.url, token: "a\r\nb" })).toMatch(/^-32602 token/);
  expect((await caller.call("ListTaskPushNotificationConfigs", { taskId })).configs).toEqual([]);
  expect(receiver.received).toEqual([]);
});

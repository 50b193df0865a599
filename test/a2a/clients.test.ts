import { join } from "node:path";
import { AgentCard, SendMessageRequest, StreamResponse, TaskState, verifyAgentCardSignature } from "@a2a-js/sdk";
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { expect, test } from "vitest";
import { Holder } from "../identity/support.ts";
import { cleanEnv, launch } from "../support/processes.ts";
import { pythonSdk } from "../support/python.ts";
import { sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { type Caller, message, published, stateOf } from "./support.ts";

/** The A2A project's own clients, against a real server. */

const rig = sharedRig();

function fetchAs({ holder }: Caller): typeof fetch {
  return (url, init) => {
    const headers = new Headers(init?.headers);
    headers.set("authorization", `Bearer ${holder.secret}`);
    return fetch(url, { ...init, headers });
  };
}

test.each([
  ["JSON-RPC", JsonRpcTransportFactory],
  ["HTTP+JSON", RestTransportFactory],
])("the official JavaScript client finishes a streamed task over %s", async (_, Transport) => {
  const script = steps(
    { text: "Counting.", calls: [bash("echo 41 > /mnt/session/outputs/count.txt")] },
    { text: "41 sheep." },
  );
  const caller = await published(new Holder(rig), script);
  const fetchImpl = fetchAs(caller);
  const factory = new ClientFactory({
    transports: [new Transport({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  });
  const client = await factory.createFromUrl(`${rig.server.url}${caller.path}/`);

  const stream = client.sendMessageStream(SendMessageRequest.fromJSON({ message: message("count") }));
  const events: Json[] = await Array.fromAsync(stream, (event) => StreamResponse.toJSON(event));
  const told = events.map(({ task, statusUpdate, artifactUpdate }) =>
    artifactUpdate
      ? artifactUpdate.artifact.name
      : [stateOf(task ?? statusUpdate), statusUpdate?.status.message?.parts[0].text].join(" ").trim(),
  );
  expect(told).toEqual([
    "SUBMITTED",
    "WORKING",
    "WORKING Counting.",
    "WORKING 41 sheep.",
    "count.txt",
    "reply",
    "COMPLETED 41 sheep.",
  ]);
  expect(await (await fetchImpl(events[4].artifactUpdate.artifact.parts[0].url)).text()).toBe("41\n");

  const { id } = events[0].task;
  const task = await client.getTask({ id, tenant: "" });
  expect([task.status?.state, task.artifacts.length, task.history.length]).toEqual([
    TaskState.TASK_STATE_COMPLETED,
    2,
    3,
  ]);
  await expect(client.cancelTask({ id, tenant: "", metadata: {} })).rejects.toMatchObject({
    name: expect.stringMatching(/TaskNotCancelable/),
  });
  await expect(client.getTask({ id: "nothing", tenant: "" })).rejects.toMatchObject({
    name: expect.stringMatching(/TaskNotFound/),
  });
});

test("the official verifier accepts a card, and no altered one", async () => {
  const caller = await published(new Holder(rig), steps());
  const card = await caller.holder.get(caller.cardPath);
  const verify = verifyAgentCardSignature(async (kid, jku = "") => {
    const { keys }: Json = await (await fetch(jku)).json();
    return keys.find((key: Json) => key.kid === kid);
  });
  await verify(card);
  await verify(AgentCard.toJSON(AgentCard.fromJSON(card)) as Json);
  await expect(verify({ ...card, name: "another" })).rejects.toThrow("No valid signatures");
});

test.each(["1.4.1", "0.3.26"])(
  "the official Python client %s finishes a streamed task",
  { tags: "slow", timeout: 300_000 },
  async (version) => {
    const { python, folder } = pythonSdk(version, "a2a-sdk");
    const { holder, path } = await published(new Holder(rig), steps({ text: "41 sheep." }));
    const env = cleanEnv(rig.server.home, {
      PYTHONPATH: folder,
      KEY: holder.secret,
      AGENT_URL: rig.server.url + path + (version.startsWith("0.3") ? "/0.3" : ""),
    });
    const { code, output } = await launch(python, [join(import.meta.dirname, "client.py")], { env }).ended;
    expect(code, output).toBe(0);
    expect(JSON.parse(output)).toEqual(["submitted", "working", "working", "41 sheep.", "completed"]);
  },
);

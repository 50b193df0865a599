import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import {
  AgentCard,
  generateAgentCardSignature,
  Message,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatusUpdateEvent,
} from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";
import { exportJWK, generateKeyPair } from "jose";
import { onLoopback } from "../support/network.ts";
import { resultsOf, type TestSession } from "../support/rig.ts";
import type { Json } from "../support/scripted/shapes.ts";

/** What a remote agent can do with one message. */
export interface Work {
  readonly text: string;
  readonly message: Json;
  status(state: string, text?: string): void;
  artifact(parts: Json[], more?: Json): void;
  /** Answers with no task. */
  reply(text: string): void;
}

export const finishing = (text: string) => (work: Work) => {
  work.artifact([{ text }]);
  work.status("COMPLETED");
};

/** A remote agent on the official SDK's server. */
export async function peer(
  does: (work: Work) => unknown,
  { binding = "JSONRPC", version = "1.0", ...more }: Json = {},
) {
  const app = express();
  const server = createServer(app);
  const listening = await onLoopback(server);
  const origin = `http://127.0.0.1:${listening.port}`;
  const made = {
    ...listening,
    origin,
    url: `${origin}/.well-known/agent-card.json`,
    card: {
      name: "Shearer",
      description: "Shears sheep.",
      version: "1",
      supportedInterfaces: [{ url: `${origin}/a2a`, protocolBinding: binding, protocolVersion: version }],
      capabilities: { streaming: true },
      skills: [{ id: "shear", name: "Shearing", description: "Takes the wool off.", tags: ["wool"] }],
      ...more,
    } as Json,
    keys: { keys: [] as Json[] },
    /** The messages that it has worked on, the tasks that it was told to cancel, and every request. */
    messages: [] as Json[],
    canceled: [] as string[],
    visits: [] as Json[],
    /** Sees each request first, and returns true if it has dealt with it. */
    meddle: (_request: Json, _response: Json): unknown => false,
    methods: () => made.visits.flatMap(({ body }) => body?.method ?? []),
    async sign(header = { jku: `${origin}/keys` } as Json) {
      const { privateKey, publicKey } = await generateKeyPair("ES256");
      made.keys = { keys: [{ ...(await exportJWK(publicKey)), kid: "one" }] };
      const sign = generateAgentCardSignature(privateKey, { alg: "ES256", typ: "JOSE", kid: "one", ...header });
      made.card = AgentCard.toJSON(await sign(AgentCard.fromJSON({ ...made.card, signatures: [] })));
    },
    down: () => server.close().closeAllConnections(),
    up: () => void server.listen(listening.port, "127.0.0.1"),
  };

  const contexts = new Map<string, string>();
  const said = (text: string) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] });
  const statusOf = (taskId: string, state: string, text?: string) => {
    const status = { state: `TASK_STATE_${state}`, message: text && said(text), timestamp: new Date().toISOString() };
    return AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId: contexts.get(taskId), status }));
  };
  const requestHandler = new DefaultRequestHandler(AgentCard.fromJSON(made.card), new InMemoryTaskStore(), {
    async execute({ taskId, contextId, task, userMessage }, bus) {
      const message = Message.toJSON(userMessage) as Json;
      made.messages.push(message);
      contexts.set(taskId, contextId);
      const fresh = { id: taskId, contextId, status: { state: "TASK_STATE_SUBMITTED" }, history: [message] };
      let hasBegun = false;
      const publish = (event) => {
        if (!hasBegun) bus.publish(AgentEvent.task(task ?? Task.fromJSON(fresh)));
        hasBegun = true;
        bus.publish(event);
      };
      await does({
        text: message.parts[0].text,
        message,
        status: (state, text) => publish(statusOf(taskId, state, text)),
        artifact(parts, { append, ...rest } = {}) {
          const artifact = { artifactId: randomUUID(), parts, ...rest };
          publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact, append })));
        },
        reply: (text) => bus.publish(AgentEvent.message(Message.fromJSON({ ...said(text), contextId }))),
      });
    },
    async cancelTask(taskId, bus) {
      made.canceled.push(taskId);
      bus.publish(statusOf(taskId, "CANCELED"));
    },
  });

  app.use(express.json({ type: ["application/json", "application/a2a+json"] }), (request, response, next) => {
    const { method, url, headers, body } = request;
    made.visits.push({ method, url, headers, body, response });
    if (!made.meddle(request, response)) next();
  });
  app.get("/.well-known/agent-card.json", (_, response) => response.json(made.card));
  app.get("/keys", (_, response) => response.json(made.keys));
  const options = {
    requestHandler,
    userBuilder: UserBuilder.noAuthentication,
    legacyCompat: { enabled: version === "0.3" },
  };
  app.use("/a2a", binding === "JSONRPC" ? jsonRpcHandler(options) : restHandler(options));
  return made;
}

/** One that works until it is told to go on. */
export async function slowPeer(more?: Json) {
  const { promise, resolve } = Promise.withResolvers<void>();
  const made = await peer(async (work) => {
    work.status("WORKING", "catching them");
    await promise;
    finishing("40 fleeces")(work);
  }, more);
  return Object.assign(made, { goOn: resolve });
}

export const allowed = { permission_policy: { type: "always_allow" } };
export const shear = (message = "shear the flock", more = {}) => ({ name: "shearer", input: { message, ...more } });

/** An agent whose tool `shearer` is this remote agent. */
export const withPeer = ({ url }: { url: string }, more: Json = {}, drover: Json = {}) => ({
  agent: { drover: { remote_agents: [{ name: "shearer", url, ...allowed, ...more }], ...drover } },
});

export const outcomesOf = (events: Json[]) =>
  resultsOf(events).map((text) => (text.startsWith("{") ? JSON.parse(text) : text));
export const delegationsOf = async (session: TestSession) =>
  (await session.drover("GET", "delegations?order=asc")).body.data;
export const lastId = ({ messages }: Json) => /"id":"(\w+)"/.exec(messages.at(-1).text)?.[1];

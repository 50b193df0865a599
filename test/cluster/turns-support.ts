import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import Anthropic from "@anthropic-ai/sdk";
import pg from "pg";
import { test } from "vitest";
import { type Node, Nodes } from "../../scripts/cluster/nodes.ts";
import { scratchFolder } from "../support/processes.ts";
import { providerKey, Rig, TestSession } from "../support/rig.ts";
import type { ScriptedModel } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";
import { openLoopback } from "../support/site.ts";

/** For tests that share servers, in a suite that runs beside others. */
export const inTurn = (title: string, run: () => Promise<void>) => test(title, { concurrent: false }, run);

export const noTools = { agent: { tools: [] } };

/** Servers on one database and one folder of blobs, with a scripted model behind them. */
export function nodesOn(databaseUrl: string, model: ScriptedModel, config = {}): Nodes {
  const folder = scratchFolder();
  mkdirSync(join(folder, "blobs"));
  const env = {
    DROVER_DATABASE_URL: databaseUrl,
    DROVER_BLOB_URL: pathToFileURL(join(folder, "blobs")).href,
    DROVER_API_KEY: apiKey,
    ANTHROPIC_API_KEY: providerKey,
    ANTHROPIC_BASE_URL: model.url,
  };
  return new Nodes({ folder, env, config: { ...openLoopback, ...config } });
}

/** A rig whose requests go to this node. */
export function rigAt(server: Node, model: ScriptedModel): Rig {
  const client = new Anthropic({ baseURL: server.url, apiKey, maxRetries: 0 });
  return Object.assign(Object.create(Rig.prototype), { server, model, client });
}

export function through(rig: Rig, { id, sandboxId, requests }: TestSession): TestSession {
  return new TestSession(rig, { id, drover: { sandboxes: [{ id: sandboxId }] } }, requests);
}

export async function query(url: string, text: string, values?: unknown[]): Promise<Json[]> {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

/** The process that runs a session now. */
export async function ownerOf(nodes: Nodes, { id }: { id: string }): Promise<Node | undefined> {
  const [row] = await query(
    nodes.env.DROVER_DATABASE_URL ?? "",
    "select pid from sessions join drover_queue.instance on name = node_id where sessions.id = $1",
    [id],
  );
  return row && nodes.servers.find(({ running }) => running?.child.pid === row.pid);
}

/** A model's reply that waits to be let through. */
export function gate(reply: Json = { text: "done" }) {
  const { promise, resolve } = Promise.withResolvers<void>();
  return { open: resolve, script: () => promise.then(() => reply) };
}

export const httpTool = (url: string) => ({
  http_tools: [
    {
      name: "api",
      description: "An API.",
      url,
      input_schema: { type: "object" },
      permission_policy: { type: "always_allow" },
    },
  ],
});

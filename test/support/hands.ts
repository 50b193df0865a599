import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import type { Node } from "../../scripts/cluster/nodes.ts";
import { providerKey, type Rig, type TestSession } from "./rig.ts";
import { apiKey } from "./server-process.ts";

export const idOf = (hand: Node) => /joined as (\w+)/.exec(hand.output)?.[1] ?? "";

/** Whether a hand's folder has a copy of a session's sandbox. */
export const hasCopy = (hand: Node, session: TestSession) =>
  existsSync(join(hand.data, "sandboxes", "default", session.sandboxId));

export const cellsOf = (hand: Node) => readdirSync(join(hand.data, "sandboxes", ".cells"));

/** What servers need to ask a rig's model, and to take its key. */
export const envFor = (modelUrl: string) => ({
  DROVER_API_KEY: apiKey,
  ANTHROPIC_API_KEY: providerKey,
  ANTHROPIC_BASE_URL: modelUrl,
});

/** Has a rig talk to a server that it has not started. */
export function aim(rig: Rig, server: Node): Rig {
  rig.server.url = server.url;
  rig.client = new Anthropic({ baseURL: server.url, apiKey, maxRetries: 0 });
  return rig;
}

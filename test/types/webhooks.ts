// Nothing here runs. The type checker fails if we send a type of event that the SDK does not know.
import type Current from "@anthropic-ai/sdk";
import type { WebhookEventType } from "../../src/protocol/webhook-types.ts";
import type { WebhookEvent } from "../../src/protocol/webhooks.ts";

type Fits<Ours extends Theirs, Theirs> = Ours;

export type Checked = [
  Fits<WebhookEventType, Current.Beta.BetaWebhookEventData["type"]>,
  Fits<Omit<WebhookEvent, "data">, Omit<Current.Beta.BetaWebhookEvent, "data">>,
];

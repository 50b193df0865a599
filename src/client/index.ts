/** `drover/client`: all that a program needs to use a server, and nothing that runs one. */

export type { PublishedCard } from "../protocol/a2a/wire.ts";
export type { Activity } from "../protocol/activity.ts";
export type { Agent, SessionAgent } from "../protocol/agent.ts";
export type { Approval } from "../protocol/approvals.ts";
export type { CallerView } from "../protocol/console.ts";
export type { ResultBlock, ToolResult } from "../protocol/content.ts";
export type { ConversationPage, QueuedMessage } from "../protocol/conversation.ts";
export type { Delegation } from "../protocol/delegation.ts";
export type { Deployment, DeploymentRun } from "../protocol/deployment.ts";
export type { Entry, Fact, FactOf } from "../protocol/entries.ts";
export type { Environment } from "../protocol/environment.ts";
export type { EarlierAnswer, Preview, SentEvent, SessionEvent } from "../protocol/events.ts";
export { csrfHeader } from "../protocol/headers.ts";
export type { Scope } from "../protocol/identity.ts";
export type { Instance } from "../protocol/instance.ts";
export type { Invocation } from "../protocol/invocation.ts";
export type { SessionSummary } from "../protocol/listing.ts";
export type { OutcomeEvaluation } from "../protocol/outcomes.ts";
export type { Figures, Overview, Range, Series, Share } from "../protocol/overview.ts";
export type { PromptMessage, PromptPart } from "../protocol/prompt.ts";
export type { FileDiff, WorkspaceEntry } from "../protocol/sandbox.ts";
export type { Session } from "../protocol/session.ts";
export type { ListedTask } from "../protocol/team.ts";
export type { SessionThread } from "../protocol/threads.ts";
export type { ModelSpan, MomentSpan, Span, ToolSpan, Trace, WaitSpan } from "../protocol/trace.ts";
export { type WebhookEventType, webhookEventTypes } from "../protocol/webhook-types.ts";
export type { WebhookEvent } from "../protocol/webhooks.ts";
export type { WorkPlan, WorkStep } from "../protocol/work-plan.ts";
export type { WorkflowRun, WorkflowStep } from "../protocol/workflows.ts";
export { type Connection, DroverClient } from "./client.ts";
export type {
  Arguments,
  BodyOf,
  ItemOf,
  JsonPathOf,
  ListPath,
  PathOf,
  QueryOf,
  ReplyOf,
  RequestOf,
} from "./contracts.ts";
export { DroverError } from "./errors.ts";
export type { FollowOptions, StreamEvent } from "./follow.ts";

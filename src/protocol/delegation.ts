import { z } from "zod";
import type { EgressRecord } from "./egress.ts";
import { invalid } from "./errors.ts";
import type { FileMetadata } from "./files.ts";
import { handoffExtent, type WorkspaceChanges } from "./handoff.ts";
import type { JsonObject } from "./json.ts";
import { limits } from "./limits.ts";
import { ownToolSettings, toolName } from "./rules.ts";
import { type Mark, marksFrom } from "./trust.ts";

/** Giving work to a remote agent over A2A. A delegation is our side of one of its tasks. */

/**
 * On a card, it says that a message id which the agent has had before starts nothing new. In a message's metadata, it is
 * the key of `{ hops }`: how many delegations lie behind the message.
 */
export const delegationExtension = "urn:drover:a2a:delegation:1";

/** What the metadata of a message that has come says of its hops. It throws if that is past the limit. */
export function hopsIn(metadata: JsonObject | undefined): number | undefined {
  const given = metadata?.[delegationExtension];
  if (given === undefined) return undefined;
  const { data } = z.object({ hops: z.int().min(0) }).safeParse(given);
  if (!data) throw invalid(`message.metadata: ${delegationExtension} must hold hops, a whole number`);
  return withinLimit(data.hops);
}

/** Over MCP the same count goes in a call's `_meta`, whose keys cannot be URNs. */
export const hopsMetaKey = "drover/hops";

export function hopsInMeta(meta: JsonObject | undefined): number | undefined {
  const { data, error } = z.int().min(0).optional().safeParse(meta?.[hopsMetaKey]);
  if (error) throw invalid(`_meta: ${hopsMetaKey} must be a whole number`);
  return data && withinLimit(data);
}

function withinLimit(hops: number): number {
  if (hops <= limits.hopsMax) return hops;
  throw invalid(`This work has been delegated ${hops} times, and the hop limit is ${limits.hopsMax}.`);
}

export const artifactsPath = "/mnt/session/artifacts";

const address = z
  .url({ protocol: /^https?$/ })
  .max(2048)
  .refine((url) => !/^\w+:\/\/[^/]*@/.test(url), "must hold no user name or password, which belong in a vault");

const publicKey = z
  .looseObject({ kty: z.enum(["OKP", "EC", "RSA"]) })
  .refine((key) => !("d" in key), "must be a public key");

const keySet = z.object({ keys: z.array(publicKey).min(1).max(limits.cardKeysMax) });

/** A card or a directory. With `jwks`, a card counts only if one of those keys has signed it. */
const peer = z.strictObject({ url: address, jwks: z.union([address, keySet]).optional() });
export type Peer = z.infer<typeof peer>;

export const agentDirectory = peer;

export const remote = peer.extend({
  /** While it is down, an agent of the directories that has this skill takes its place. */
  failover: z.strictObject({ skill: z.string().min(1).max(256) }).optional(),
  /** Each new task is given the main sandbox's files, and they come back with its result. */
  handoff: handoffExtent.optional(),
  permission_policy: ownToolSettings.permission_policy,
  rules: ownToolSettings.rules,
});

export const remoteAgent = remote.extend({
  name: toolName,
  /** Shown to the model in place of the card. */
  description: z.string().min(1).max(limits.systemCharsMax).optional(),
  enabled: ownToolSettings.enabled,
});

export type RemoteAgent = z.infer<typeof remoteAgent>;

/** The settings of `delegate`. */
export const discovery = z.strictObject({ ...ownToolSettings, handoff: handoffExtent.optional() });

const conversing = {
  message: z
    .string()
    .max(limits.mailCharsMax)
    .regex(/\S/, "must not be blank")
    .optional()
    .describe("The task, with all that it needs to know. It sees nothing of your conversation."),
  reply_to: z
    .string()
    .max(128)
    .optional()
    .describe(
      "The id in an earlier result, to answer its question or follow it up. With no message, this waits for it.",
    ),
  workspace: z
    .boolean()
    .optional()
    .describe("It gets a copy of your /workspace, and its changes come back there. Set this to false to send none."),
};

export const delegationToolInputs = {
  remote_agent: z.object(conversing).refine(({ message, reply_to }) => message ?? reply_to, "needs a message"),
  delegate: z
    .object({ agent: address.optional().describe("The url that find_remote_agents gave."), ...conversing })
    .refine(({ agent, message, reply_to }) => reply_to ?? (agent && message), "needs agent and message, or reply_to"),
  find_remote_agents: z.object({
    skill: z.string().min(1).max(1000).describe("Words for what it should be able to do."),
  }),
};

export const delegationToolDescriptions: Record<keyof typeof delegationToolInputs, string> = {
  remote_agent: "Give a task to an agent elsewhere, and wait until it has finished or has a question.",
  delegate:
    "Give a task to an agent that find_remote_agents has found, and wait until it has finished or has a question.",
  find_remote_agents: "Search for agents elsewhere that have a skill.",
};

/** What is kept of an Agent Card. All of it is the remote agent's own word. */
export interface CardSummary {
  readonly name: string;
  readonly description: string;
  readonly version: string;
  readonly skills: readonly Readonly<{ id: string; name: string; description: string; tags: readonly string[] }>[];
}

/** A card as it was found, or else why it cannot be used. */
export type CardReading = Readonly<{ url: string } & ({ card: CardSummary } | { problem: string })>;

/** The first three are Drover's own: the message is on its way, was never taken, or has had an outcome that is lost. */
export const delegationStates = [
  "sending",
  "unsent",
  "unknown",
  "working",
  "input_required",
  "auth_required",
  "completed",
  "failed",
  "canceled",
  "rejected",
] as const;

export type DelegationState = (typeof delegationStates)[number];

export function isPaused(state: DelegationState): boolean {
  return state === "input_required" || state === "auth_required";
}

/** The remote agent may be at work on it. */
export function isAfoot(state: DelegationState): boolean {
  return state === "sending" || state === "working";
}

/** A delegation as the log holds it. */
export interface DelegationRecord {
  /** That of the call which began it. */
  readonly id: string;
  /** The latest call about it. This is also the id of the message that the call sends. */
  readonly call_id: string;
  readonly tool: string;
  readonly peer: Peer;
  /** The name on its card. */
  readonly name: string | null;
  /** The cards of the agents that were down, and whose place this one has taken. */
  readonly replaces: readonly string[];
  readonly state: DelegationState;
  readonly task_id: string | null;
  readonly context_id: string | null;
  /** The remote agent's latest word on its progress. */
  readonly progress: string | null;
  /** Tells the pause that the call has answered from any later one. */
  readonly answered?: string;
}

/** A file that a remote agent has sent. Its content is among the session's blobs. */
export interface Artifact {
  readonly file: FileMetadata;
  readonly digest: string;
  readonly path: string;
}

/** What a call to a remote agent gives, as JSON. */
export interface DelegationResult {
  readonly id: string;
  readonly agent: string;
  readonly state: DelegationState;
  readonly text: string;
  readonly data?: readonly unknown[];
  /** For a task that was handed the workspace. */
  readonly workspace?: WorkspaceChanges | { readonly problem: string };
  readonly files?: readonly (
    | Readonly<{ name: string; media_type: string; bytes: number; path: string; file_id: string; text?: string }>
    | Readonly<{ name: string; problem: string }>
  )[];
}

export type DelegationFact = Readonly<
  /** The cards of the agent's `remote_agents` have been asked for. Only those that changed are here, by their tool. */
  | { type: "cards.read"; cards: Record<string, CardReading>; egress?: EgressRecord[] }
  | { type: "delegation.progressed"; delegation: DelegationRecord }
  /** The call stays open, and nothing attends to it before `until`. With a `problem`, the agent did not answer. */
  | { type: "delegation.parked"; call_id: string; until: number; problem?: string; egress?: EgressRecord[] }
>;

/** What the API says of a delegation, both in events and in lists. */
export type DelegationStatus = Omit<DelegationRecord, "peer" | "answered"> & { readonly url: string };

export function delegationStatusOf(delegation: DelegationRecord): DelegationStatus {
  const { peer, answered: _answered, ...rest } = delegation;
  return { ...rest, url: peer.url };
}

export interface Delegation extends DelegationStatus {
  readonly type: "delegation";
  readonly session: { readonly id: string; readonly title: string | null };
  readonly agent: { readonly id: string; readonly name: string };
  readonly thread_id: string;
  readonly created_at: string;
  readonly updated_at: string;
}

export interface DelegationPage {
  readonly data: Delegation[];
  readonly next_page: string | null;
}

/** The mark of all that comes from a card's agent, or from a directory. */
export function marksOfPeer(url: string, trusted: readonly string[] | undefined): Mark[] {
  const { host, pathname } = new URL(url);
  return marksFrom("peer", host + pathname.replace(/\/(\.well-known\/agent-card\.json)?$/, ""), trusted);
}

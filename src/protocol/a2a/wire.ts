import type { AbilitiesChange, Wait } from "../invocation.ts";

/** What Drover's A2A server sends, as version 1.0 spells it in JSON. */

export const a2aVersions = ["1.0", "0.3"] as const;
export type A2aVersion = (typeof a2aVersions)[number];

export const cardPath = ".well-known/agent-card.json";

export const taskStates = {
  submitted: "TASK_STATE_SUBMITTED",
  working: "TASK_STATE_WORKING",
  waiting: "TASK_STATE_INPUT_REQUIRED",
  completed: "TASK_STATE_COMPLETED",
  failed: "TASK_STATE_FAILED",
  canceled: "TASK_STATE_CANCELED",
  refused: "TASK_STATE_REJECTED",
} as const;

export type Part = { text: string } | { data: object } | { url: string; filename: string; mediaType: string };

export interface Message {
  messageId: string;
  contextId: string;
  taskId: string;
  role: "ROLE_USER" | "ROLE_AGENT";
  parts: Part[];
}

export interface Artifact {
  artifactId: string;
  name: string;
  parts: Part[];
  metadata?: object;
}

export interface TaskStatus {
  state: (typeof taskStates)[keyof typeof taskStates];
  message?: Message;
  timestamp: string;
}

export interface TaskMetadata {
  drover: {
    agentVersion: number;
    cardVersion?: string;
    /** What last changed the card's version while this task was open. */
    abilitiesChanged?: AbilitiesChange;
    waits?: readonly Wait[];
  };
}

export interface Task {
  id: string;
  contextId: string;
  status: TaskStatus;
  artifacts?: Artifact[];
  history?: Message[];
  metadata: TaskMetadata;
}

export type TaskEvent =
  | { task: Task }
  | { statusUpdate: { taskId: string; contextId: string; status: TaskStatus; metadata: TaskMetadata } }
  | { artifactUpdate: { taskId: string; contextId: string; artifact: Artifact; lastChunk: true } };

/** Its token and credentials are never shown again. */
export interface PushConfig {
  id: string;
  taskId: string;
  url: string;
  authentication?: { scheme: string };
}

export interface AgentSkill {
  id: string;
  name: string;
  description: string;
  tags: string[];
}

export interface AgentCard {
  name: string;
  description: string;
  version: string;
  supportedInterfaces: { url: string; protocolBinding: "JSONRPC" | "HTTP+JSON"; protocolVersion: A2aVersion }[];
  capabilities: {
    streaming: boolean;
    pushNotifications: boolean;
    extensions?: { uri: string; description: string; params?: Record<string, string> }[];
  };
  securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: string; description: string } } };
  securityRequirements: { schemes: { bearer: { list: string[] } } }[];
  defaultInputModes: string[];
  defaultOutputModes: string[];
  skills: AgentSkill[];
  signatures?: { protected: string; signature: string }[];
}

/** A published agent, as its owner sees it. */
export interface PublishedCard {
  type: "card";
  agent_id: string;
  /** Where the card is served. */
  url: string;
  /** Whether it can be read without a key. */
  is_public: boolean;
  card: AgentCard;
}

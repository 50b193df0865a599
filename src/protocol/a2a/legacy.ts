import { isJsonObject, type JsonObject } from "../json.ts";
import type { AgentCard, Artifact, Message, Part, PushConfig, Task, TaskEvent, TaskStatus } from "./wire.ts";

/** Version 0.3 is a translation at the edge: its requests become those of 1.0, and the replies go back. */

const objectOr = (value: unknown): JsonObject => (isJsonObject(value) ? value : {});

/** What is malformed passes through, for the checks of 1.0 to refuse. */
export function sendFromLegacy({ message, configuration, ...rest }: JsonObject): JsonObject {
  const { role, parts, ...fields } = objectOr(message);
  const { blocking, pushNotificationConfig, ...settings } = objectOr(configuration);
  return {
    ...rest,
    message: isJsonObject(message)
      ? {
          ...fields,
          role: role === "user" ? "ROLE_USER" : role,
          parts: Array.isArray(parts) ? parts.map(partFrom) : parts,
        }
      : message,
    configuration: {
      ...settings,
      returnImmediately: blocking === false,
      taskPushNotificationConfig: pushNotificationConfig ? pushFromLegacy(pushNotificationConfig) : undefined,
    },
  };
}

function partFrom(part: unknown): unknown {
  if (!isJsonObject(part) || !isJsonObject(part.file)) return part;
  const { bytes, uri, name, mimeType } = part.file;
  return { raw: bytes, url: uri, filename: name, mediaType: mimeType };
}

export function pushFromLegacy(config: unknown): JsonObject {
  const { authentication, ...rest } = objectOr(config);
  if (!isJsonObject(authentication)) return rest;
  const { schemes, credentials } = authentication;
  return { ...rest, authentication: { scheme: Array.isArray(schemes) ? schemes[0] : undefined, credentials } };
}

function legacyPart(part: Part): object {
  if (!("url" in part)) return { kind: "text" in part ? "text" : "data", ...part };
  return { kind: "file", file: { uri: part.url, name: part.filename, mimeType: part.mediaType } };
}

export function legacyMessage({ role, parts, ...rest }: Message): object {
  return { kind: "message", ...rest, role: role === "ROLE_USER" ? "user" : "agent", parts: parts.map(legacyPart) };
}

function legacyArtifact({ parts, ...rest }: Artifact): object {
  return { ...rest, parts: parts.map(legacyPart) };
}

function legacyStatus({ state, message, timestamp }: TaskStatus): object {
  const word = state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");
  return { state: word, message: message && legacyMessage(message), timestamp };
}

export function legacyTask({ status, artifacts, history, ...rest }: Task): object {
  return {
    kind: "task",
    ...rest,
    status: legacyStatus(status),
    artifacts: artifacts?.map(legacyArtifact),
    history: history?.map(legacyMessage),
  };
}

export function legacyEvent(event: TaskEvent, final: boolean): object {
  if ("task" in event) return legacyTask(event.task);
  if ("statusUpdate" in event)
    return { kind: "status-update", ...event.statusUpdate, status: legacyStatus(event.statusUpdate.status), final };
  return { kind: "artifact-update", ...event.artifactUpdate, artifact: legacyArtifact(event.artifactUpdate.artifact) };
}

export function legacyPush({ taskId, id, url, authentication }: PushConfig): object {
  const schemes = authentication && { authentication: { schemes: [authentication.scheme] } };
  return { taskId, pushNotificationConfig: { id, url, ...schemes } };
}

export function legacyCard({
  supportedInterfaces,
  securitySchemes: _schemes,
  securityRequirements,
  ...rest
}: AgentCard): object {
  return {
    ...rest,
    protocolVersion: "0.3.0",
    url: supportedInterfaces.find(({ protocolVersion }) => protocolVersion === "0.3")?.url,
    preferredTransport: "JSONRPC",
    securitySchemes: { bearer: { type: "http", scheme: "bearer" } },
    security: securityRequirements.map(({ schemes }) => ({ bearer: schemes.bearer.list })),
  };
}

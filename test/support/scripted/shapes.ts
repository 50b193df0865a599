/** A request to the scripted model, the same whichever provider's format it came in. */
export interface Seen {
  wire: "anthropic" | "chat" | "responses" | "gemini" | "bedrock";
  model: string;
  system: string;
  tools: string[];
  messages: SeenMessage[];
  body: Json;
  text: string;
  /** As this model counts them. */
  tokens: number;
  headers: Record<string, string | string[] | undefined>;
  /** Resolves when the client hangs up or the reply ends. */
  closed: Promise<void>;
}

export interface SeenMessage {
  role: "user" | "assistant" | "tool";
  text: string;
  images: number;
  calls: { id: string; name: string; input: unknown }[];
  reasoning: { text: string; signature?: string }[];
  /** For a tool's result. */
  callId?: string;
  isError?: boolean;
}

export interface ScriptedCall {
  name: string;
  input?: unknown;
  /** Sent as it is, in place of `input`. */
  arguments?: string;
  /** Null leaves the id out. */
  id?: string | null;
}

export interface Reply {
  /** A list is sent as several deltas. */
  text?: string | string[];
  reasoning?: string;
  calls?: ScriptedCall[];
  finish?: "stop" | "tool" | "length" | "refusal";
  /** Null leaves usage out. */
  usage?: { input: number; output: number; cached?: number } | null;
  /** What happens in place of the closing events. */
  breakOff?: "close" | "hang" | "error";
  error?: { status: number; message: string; type?: string; headers?: Record<string, string> };
}

// oxlint-disable-next-line typescript/no-explicit-any -- providers' request bodies, read as loosely as a server would
export type Json = any;

export interface Wire {
  read(body: Json): Pick<Seen, "system" | "tools" | "messages">;
  /** The events of a reply, and those that close it. */
  write(reply: Reply, signature: string): { events: Json[]; closing: Json[]; error: Json };
  /** Without it, server-sent events. */
  frame?(event: Json): Buffer;
}

export const message = (role: SeenMessage["role"], rest: Partial<SeenMessage>): SeenMessage => ({
  role,
  text: "",
  images: 0,
  calls: [],
  reasoning: [],
  ...rest,
});

export const deltas = (reply: Reply) => [reply.text ?? []].flat();
export const finishOf = (reply: Reply) => reply.finish ?? (reply.calls?.length ? "tool" : "stop");
export const usageOf = (reply: Reply) => ({ input: 10, output: 5, cached: 0, ...reply.usage });
export const argumentsOf = (call: ScriptedCall) => call.arguments ?? JSON.stringify(call.input ?? {});
export const idOf = (call: ScriptedCall, index: number) =>
  call.id === null ? undefined : (call.id ?? `call_${index}`);

/** What a real provider would answer with 400. */
export class Refusal extends Error {}

export function demand(holds: unknown, complaint: string): asserts holds {
  if (!holds) throw new Refusal(complaint);
}

import type { Entry } from "../../src/protocol/entries.ts";
import type { ModelErrorKind } from "../../src/protocol/model-request.ts";
import type { SessionState } from "../../src/session/state.ts";
import type { Json, Reply, Seen } from "../support/scripted/shapes.ts";

/**
 * A session for the simulation to play. Each file in `scenarios/` exports one as its default, and is found by that alone.
 * What holds for every log is checked in `invariants.ts`, so a scenario says only what is its own.
 */
export interface Scenario {
  /** The body of `POST /v1/agents`. `save` makes another agent that way, and gives its id. */
  agent(save: (body: object) => Promise<string>): object | Promise<object>;
  /** Settings of the session, as the log holds them. */
  readonly settings?: object;
  /** By the id that an agent names as its `model`. A request that is lost is made again, so go by its messages, as `steps` does. */
  readonly models: Readonly<Record<string, Model>>;
  /** What the client sends, each once the session has come to rest. A text is a message, and a control is its change. */
  readonly turns: readonly (string | object)[];
  /** The client's event for a call that waits on it. Without one it allows the call, or gives it an empty result. */
  answer?(asked: Asked, state: SessionState): object | undefined;
  /** What a sandbox call prints. Without it, `ran` and its id. */
  output?(call: Call): string;
  /** An event that the client sends while a request or a sandbox call is under way. */
  meanwhile?(during: "request" | "call", state: SessionState): object | undefined;
  /** Makes what answers the requests to remote agents, anew for each run. */
  network?(): (url: string, init?: RequestInit) => Promise<Response>;
  readonly handDies?: boolean;
  readonly hasFallback?: boolean;
  readonly windowTokens?: number;
  readonly limits?: object;
  /** What must be true at the end, wherever the crashes fell. */
  verify(ending: Ending): void;
}

type Model = (request: Seen, earlier: Seen[]) => Answered | Promise<Answered>;
type Answered = Reply & { readonly failure?: ModelErrorKind };

interface Call {
  readonly id: string;
  readonly name: string;
  readonly input: Json;
}

interface Asked extends Call {
  readonly needs: "user.tool_confirmation" | "user.custom_tool_result";
}

export interface Ending {
  readonly log: readonly Entry[];
  readonly state: SessionState;
  /** The facts of one type: all, or those of the thread with this name. The primary thread is `lead`. */
  readonly facts: (type: string, thread?: string) => Json[];
  /** The sandbox calls that really ran, in that order. */
  readonly ran: readonly Call[];
  /** What the client was asked, in that order. */
  readonly asked: readonly Asked[];
  /** What `network` made for this run. */
  readonly network?: Json;
  /** By model, lost ones included. */
  readonly requests: Readonly<Record<string, readonly Seen[]>>;
}

/** How often a text stands in the messages of a request. */
export function timesSeen({ messages }: Seen, text: string): number {
  return messages.reduce((times, message) => times + message.text.split(text).length - 1, 0);
}

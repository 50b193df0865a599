import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Preview, PreviewType, SessionEvent } from "../protocol/events.ts";
import { positionHeader } from "../protocol/headers.ts";
import { limits } from "../protocol/limits.ts";
import { DroverError } from "./errors.ts";

export type StreamEvent = SessionEvent | Preview;

export interface FollowOptions {
  /** The default is the primary thread, on which the others' status and approvals show too. */
  readonly thread?: string;
  /** An event's id, or a position in the log, of which 0 is the start. Without it, what happens from now on. */
  readonly after?: string | number;
  /** The events to glimpse while they are written. */
  readonly previews?: PreviewType[];
  /** How long to wait for a server that has gone. The default is a minute. */
  readonly patienceMs?: number;
  /** Which failures to wait through, beside 429 and 503. The default is those of a server that cannot be reached. */
  readonly waitsOut?: (error: DroverError) => boolean;
  /** Told when the stream breaks, and when it is back. Previews in between are lost. */
  readonly onConnection?: (isOpen: boolean) => void;
  /** Ends the stream. */
  readonly signal?: AbortSignal;
}

type Open = (after: string | undefined, signal: AbortSignal | undefined) => Promise<Response>;

export async function follow(options: FollowOptions, open: Open): Promise<AsyncGenerator<StreamEvent>> {
  const { signal, onConnection } = options;
  const first = await open(options.after?.toString(), signal);
  let after = options.after?.toString() ?? first.headers.get(positionHeader) ?? undefined;

  async function* events(): AsyncGenerator<StreamEvent> {
    for (let response: Response | undefined = first; response; ) {
      for await (const { id, data } of messagesOf(response)) {
        const event = JSON.parse(data) as StreamEvent;
        after = id ?? after;
        yield event;
        if (event.type === "session.deleted") return;
      }
      if (signal?.aborted) return;
      onConnection?.(false);
      response = await reopen(() => open(after, signal), options);
      if (response) onConnection?.(true);
    }
  }
  return events();
}

/** Ends when the connection does, or when not even the server's pings come any more. */
async function* messagesOf({ body }: Response): AsyncGenerator<EventSourceMessage> {
  if (!body) return;
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => void reader.cancel().catch(() => {});
  try {
    while (true) {
      const silence = setTimeout(hangUp, limits.streamSilenceMs);
      const chunk = await reader.read().catch(() => undefined);
      clearTimeout(silence);
      if (chunk?.value === undefined) return;
      parser.feed(chunk.value);
      yield* messages.splice(0);
    }
  } finally {
    hangUp();
  }
}

/** Undefined if the caller has lost interest. */
async function reopen(open: () => Promise<Response>, options: FollowOptions) {
  const { waitsOut = isUnreachable } = options;
  // A server that is back may still lack its database, or count the broken stream among the key's open ones.
  const isPassing = (error: DroverError) => waitsOut(error) || error.status === 503 || error.status === 429;
  await pause();
  return patiently(open, { ...options, waitsOut: isPassing }).catch((error: unknown) => {
    if (options.signal?.aborted) return undefined;
    throw error;
  });
}

/** Repeats a request until the server is back. */
export async function patiently<Reply>(request: () => Promise<Reply>, options: FollowOptions): Promise<Reply> {
  const { patienceMs = limits.reconnectMs, waitsOut = isUnreachable } = options;
  for (const deadline = Date.now() + patienceMs; ; await pause()) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof DroverError && waitsOut(error)) || Date.now() > deadline) throw error;
    }
  }
}

const isUnreachable = (error: DroverError) => error.isUnreachable;
const pause = () => new Promise((resolve) => setTimeout(resolve, limits.reconnectEveryMs));

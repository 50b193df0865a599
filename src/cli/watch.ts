import type { FollowOptions, StreamEvent } from "../client/follow.ts";
import type { Client } from "./client.ts";
import { exitCodes } from "./command.ts";
import { note, outputLost, stopSignal } from "./terminal.ts";

export function noteConnection(isOpen: boolean): void {
  note(isOpen ? "The server is back." : "The server has gone. Waiting for it.", "yellow");
}

/** What `--follow` does: it goes on until the session ends, the person has had enough, or nobody reads. */
export async function watch(
  client: Client,
  session: string,
  options: Pick<FollowOptions, "after" | "previews">,
  take: (event: StreamEvent) => void | Promise<void>,
): Promise<number> {
  const stop = stopSignal();
  const signal = AbortSignal.any([stop, outputLost]);
  try {
    for await (const event of await client.follow(session, { ...options, signal, onConnection: noteConnection })) {
      await take(event);
      if (event.type === "session.status_terminated") break;
    }
  } catch (error) {
    if (error !== signal.reason) throw error;
  }
  return stop.aborted ? exitCodes.interrupted : exitCodes.done;
}

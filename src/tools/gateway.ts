import type { ToolCall } from "../protocol/entries.ts";
import { isServerTool } from "../protocol/tools.ts";
import type { ToolSource } from "./source.ts";

/** The gateway's second half: takes the calls that `reviewReply` and the user have allowed to where they run. */
export function createGateway(sources: { sandbox: ToolSource; server: ToolSource }): ToolSource {
  const sourceOf = ({ name }: ToolCall) => (isServerTool(name) ? sources.server : sources.sandbox);
  return {
    prepare: (call) => sourceOf(call).prepare(call),
    execute: (started) => sourceOf(started.call).execute(started),
    cancel: (started) => sourceOf(started.call).cancel(started),
    forget: (session, callIds) => sources.sandbox.forget(session, callIds),
  };
}

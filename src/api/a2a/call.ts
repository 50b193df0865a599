import type { A2aVersion } from "../../protocol/a2a/wire.ts";
import type { Agent } from "../../protocol/agent.ts";
import type { Call } from "../route.ts";

/** A request to one published agent, whichever binding it came by. */
export interface AgentCall extends Call<string, unknown, unknown> {
  readonly agent: Agent;
  /** Where the caller reaches it. */
  readonly agentUrl: string;
  readonly version: A2aVersion;
  /** Aborted when the caller leaves or the server stops. Neither ends a task. */
  readonly signal: AbortSignal;
}

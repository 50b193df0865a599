import { holderOf } from "../parts.ts";
import type { Parked, Sources, ToolSource } from "../source.ts";
import type { A2aClient } from "./client.ts";
import type { DelegationParts } from "./job.ts";
import { orderOf } from "./order.ts";

/** The agent's remote agents and directories. The SDK is loaded when the first is used. */
export function remoteAgents(parts: DelegationParts): { source: ToolSource<Parked> } & Pick<Sources, "readCards"> {
  let loading: Promise<A2aClient> | undefined;
  const client = () => (loading ??= import("./client.ts").then(({ A2aClient }) => new A2aClient(parts)));
  return {
    source: {
      prepare: async () => ({ journal: null }),
      execute: async (started) => (await client()).execute(started),
      cancel: async (started) => (await client()).cancel(started),
      async credentialOf(context, call) {
        const { earlier, named, listed = "" } = orderOf(context.state, call);
        const url = (earlier?.peer ?? named)?.url ?? listed;
        return (await parts.vaults.bearerFor(holderOf(context), url, "below"))?.credential_id;
      },
    },
    readCards: async (context) => (await client()).readCards(context),
  };
}

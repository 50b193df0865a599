import type { Outbound } from "../net/fetch.ts";
import { Refused } from "../net/guard.ts";
import type { Guarded } from "../net/guarded.ts";
import { redirectProblem } from "../policy/constraints.ts";
import type { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { Store } from "../store/store.ts";
import type { Vaults } from "../vault/vaults.ts";
import { remoteAgents } from "./a2a/source.ts";
import type { Functions } from "./functions/functions.ts";
import { functionTools } from "./functions/source.ts";
import { httpTools } from "./http/source.ts";
import { RemoteServers } from "./mcp/remote.ts";
import { stdioServers } from "./mcp/stdio.ts";
import { outwardSource } from "./outward.ts";
import { toolSearch } from "./search/source.ts";
import type { Sources, StartedCall, ToolSource } from "./source.ts";
import type { WebConfig } from "./web/config.ts";
import { webFetch } from "./web/fetch.ts";
import { PageReader } from "./web/reader.ts";
import { webSearch } from "./web/search.ts";
import { searxng } from "./web/searxng.ts";

export interface SourceParts {
  readonly sandbox: ToolSource;
  readonly sandboxes: Sandboxes;
  readonly ownAddress: () => string | undefined;
  readonly server: ToolSource;
  readonly functions: Functions;
  readonly store: Store;
  readonly vaults: Vaults;
  readonly guarded: Guarded;
  readonly outbound: Outbound;
  readonly web: WebConfig;
  readonly env: NodeJS.ProcessEnv;
}

export function createSources(parts: SourceParts): Sources & AsyncDisposable & { canSearch: boolean } {
  const { sandbox, server } = parts;
  const engine = parts.web.search && searxng(parts.web.search, parts.outbound.fetch);
  const reader = new PageReader();
  const web = outwardSource((started, trail) =>
    started.call.name === "web_fetch"
      ? webFetch({ ...parts, reader, guarded: constrained(parts.guarded, started) }, started, trail)
      : webSearch(engine, started, trail),
  );
  const remote = new RemoteServers(parts);
  const peers = remoteAgents({ ...parts, now: Date.now });
  return {
    by: {
      sandbox,
      server,
      web,
      http: httpTools(parts),
      function: functionTools(parts.functions),
      mcp: remote.source,
      a2a: peers.source,
      stdio: stdioServers(sandbox),
      search: toolSearch(sandbox),
    },
    listTools: (context) => remote.listTools(context),
    readCards: peers.readCards,
    canSearch: !!engine,
    async [Symbol.asyncDispose]() {
      await Promise.all([reader.close(), remote[Symbol.asyncDispose]()]);
    },
  };
}

/** Holds each redirect to the call's constraints, which have seen only the first address. */
function constrained(guarded: Guarded, { state, call }: StartedCall): Pick<Guarded, "fetchFor"> {
  return {
    fetchFor: (sender) =>
      guarded.fetchFor({
        ...sender,
        permit(url) {
          sender.permit?.(url);
          const problem = redirectProblem(state, call, url);
          if (problem) throw new Refused(problem);
        },
      }),
  };
}

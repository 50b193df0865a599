import type { Outbound } from "../net/fetch.ts";
import type { Guarded } from "../net/guarded.ts";
import { errorResult } from "../protocol/content.ts";
import type { Store } from "../store/store.ts";
import type { Vaults } from "../vault/vaults.ts";
import { httpTools } from "./http/source.ts";
import { outwardSource } from "./outward.ts";
import { remoteSource } from "./remote.ts";
import type { Sources, ToolSource } from "./source.ts";
import type { WebConfig } from "./web/config.ts";
import { webFetch } from "./web/fetch.ts";
import { PageReader } from "./web/reader.ts";
import { webSearch } from "./web/search.ts";
import { searxng } from "./web/searxng.ts";

export interface SourceParts {
  readonly sandbox: ToolSource;
  readonly server: ToolSource;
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
      ? webFetch({ ...parts, reader }, started, trail)
      : webSearch(engine, started, trail),
  );
  const unbuilt = remoteSource(async ({ call }) => errorResult(`Drover does not support ${call.name} yet.`));
  return {
    by: { sandbox, server, stdio: unbuilt, web, http: httpTools(parts), mcp: unbuilt, search: unbuilt },
    listTools: async () => [{ type: "tools.listed", lists: {} }],
    canSearch: !!engine,
    [Symbol.asyncDispose]: () => reader.close(),
  };
}

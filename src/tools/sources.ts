import type { Outbound } from "../net/fetch.ts";
import type { Guarded } from "../net/guarded.ts";
import { errorResult } from "../protocol/content.ts";
import type { Store } from "../store/store.ts";
import type { Vaults } from "../vault/vaults.ts";
import { httpTools } from "./http/source.ts";
import { remoteSource } from "./remote.ts";
import type { Sources, ToolSource } from "./source.ts";
import type { WebConfig } from "./web/config.ts";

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
  const unbuilt = remoteSource(async ({ call }) => errorResult(`Drover does not support ${call.name} yet.`));
  return {
    by: { sandbox, server, stdio: unbuilt, web: unbuilt, http: httpTools(parts), mcp: unbuilt, search: unbuilt },
    listTools: async () => [{ type: "tools.listed", lists: {} }],
    canSearch: false,
    async [Symbol.asyncDispose]() {},
  };
}

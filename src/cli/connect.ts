import { setTimeout } from "node:timers/promises";
import { DroverError } from "../client/errors.ts";
import { dataFolderOf, FolderInUse, findServer, type ServerAddress } from "../host/data-folder.ts";
import { OperatorError } from "../protocol/errors.ts";
import { idPattern } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { Client } from "./client.ts";
import type { TenantOptions } from "./options.ts";
import { note } from "./terminal.ts";

interface ConnectOptions extends TenantOptions {
  readonly usesDefaultModel?: boolean;
  /** For what would be lost with a server that ends when the command does. */
  readonly needsRunningServer?: boolean;
  /** Only then does a server of its own carry on the turns that are under way. */
  readonly waitsOnSessions?: boolean;
}

/** Uses the server that `DROVER_URL` names or that holds the data folder. Failing both, it starts one for this command. */
export function connect(options: ConnectOptions): Client {
  const { env } = process;
  const dataFolder = dataFolderOf(options.data, env);
  const tenant = options.tenant ?? (env.DROVER_TENANT || undefined);
  if (tenant !== undefined && !idPattern.test(tenant))
    throw new OperatorError(`${JSON.stringify(tenant)} is not the id of a tenant.`);
  const started = new AsyncDisposableStack();
  const named = env.DROVER_URL ? { url: env.DROVER_URL, key: env.DROVER_API_KEY ?? "" } : undefined;
  let known: ServerAddress | undefined = named ?? findServer(dataFolder);
  if (known && options.config)
    throw new OperatorError(`--config cannot apply, as a server is already running at ${known.url}.`);
  if (named) return new Client(() => ({ ...named, tenant }));
  if (!known && options.needsRunningServer)
    throw new DroverError(
      `No server is running on ${dataFolder}. Start one with \`drover serve\`, or set DROVER_URL.`,
      { type: "connection_error" },
    );

  let own: ServerAddress | undefined;
  // A server that is restarting is waited for. When another command's ends, this one starts its own, and its session goes on.
  return new Client(async () => {
    for (const deadline = Date.now() + limits.reconnectMs; !own; await setTimeout(limits.serverLookMs)) {
      known = findServer(dataFolder) ?? (known?.temporary ? undefined : known);
      if (known) return { ...known, tenant };
      own = await startOwnServer(dataFolder, options, started).catch((error: unknown) => {
        if (error instanceof FolderInUse && Date.now() < deadline) return undefined;
        throw error;
      });
    }
    return { ...own, tenant };
  }, started);
}

async function startOwnServer(
  dataFolder: string,
  options: ConnectOptions,
  started: AsyncDisposableStack,
): Promise<ServerAddress> {
  const { env } = process;
  const { catalogueOf, loadConfig } = await import("../config/load.ts");
  const { resolveModel } = await import("../models/endpoints.ts");
  const { config } = await loadConfig(options.config, dataFolder, env);
  await (await import("./setup.ts")).installSandbox(env);
  const { startServer } = await import("../server.ts");
  const life = { temporary: true, isBrief: !options.waitsOnSessions };
  const server = started.use(
    await startServer({ host: "127.0.0.1", port: 0, ...life, dataFolder, config, env, say: (line) => note(line) }),
  );
  if (options.usesDefaultModel && resolveModel("default", catalogueOf(config, env)).type === "local") {
    note("No model provider is configured, so a small open model runs on this machine.");
  }
  return server.address;
}

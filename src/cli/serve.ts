import { catalogueOf, loadConfig } from "../config/load.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { resolveModel } from "../models/endpoints.ts";
import { keyScopes } from "../protocol/identity.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { type RunningServer, startServer } from "../server.ts";
import { hasOperatorKey, issueKey } from "../store/keys.ts";
import type { DataOptions } from "./options.ts";
import { installSandbox } from "./setup.ts";
import { note, stopRequested } from "./terminal.ts";

export async function serve(options: DataOptions & { port: number; host: string }): Promise<number> {
  const { env } = process;
  const dataFolder = dataFolderOf(options.data, env);
  const { file, config } = await loadConfig(options.config, dataFolder, env);
  await installSandbox(env);
  const stop = stopRequested();
  await using server = await startServer({ ...options, dataFolder, config, env, say: note });

  note(`Data is kept in ${dataFolder}.${file ? ` The configuration is ${file}.` : ""}`);
  if (!env.DROVER_API_KEY?.trim()) await issueFirstKey(server);
  const usual = resolveModel("default", catalogueOf(config, env));
  if (usual.type === "endpoint") note(`The default model is ${usual.endpoint.name}.`);
  else if (usual.type === "local")
    note("No model provider is configured, so the default model is a small open one that runs on this machine.");
  else note(`There is no default model. ${usual.reason}`);
  if (!config.search.embedding)
    note("Memory search is by text alone. To search by meaning too, set search.embedding in drover.yaml.");
  const link = await server.consoleLink();
  console.log(`listening on ${server.address.url}\nOpen the console with this link, which works once: ${link}`);
  if (usual.type === "local") server.localModel();

  await stop;
  return 0;
}

async function issueFirstKey({ store }: RunningServer): Promise<void> {
  if (await hasOperatorKey(store)) return;
  const terms = { tenant: defaultTenant, name: "First start", scopes: keyScopes };
  const { secret } = await store.transaction((tx) => issueKey(tx, terms, Date.now()));
  console.log(`This is your API key. It is shown only once:\n\n  export DROVER_API_KEY=${secret}\n`);
}

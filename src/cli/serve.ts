import { catalogueOf, loadConfig } from "../config/load.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { memoryPassed, shrinkIfIdle } from "../host/memory.ts";
import { resolveModel } from "../models/endpoints.ts";
import type { Role } from "../protocol/cluster.ts";
import { keyScopes } from "../protocol/identity.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { outlastingOutage } from "../server/outages.ts";
import { type RunningServer, startServer } from "../server.ts";
import { hasOperatorKey, issueKey } from "../store/identity/keys.ts";
import { lockName } from "../store/locks.ts";
import type { DataOptions } from "./options.ts";
import { type Output, withOutput } from "./output.ts";
import type { OutputOptions } from "./output-options.ts";
import { installSandbox } from "./setup.ts";
import { stopRequested } from "./terminal.ts";

export interface ServeOptions extends DataOptions, OutputOptions {
  readonly port: number;
  readonly host: string;
  readonly role?: Role;
}

/** `EX_TEMPFAIL`, which a supervisor takes as a failure and answers with a restart. */
const restartWanted = 75;

export function serve(options: ServeOptions): Promise<number> {
  return withOutput(options, (output) => run(options, output));
}

async function run(options: ServeOptions, output: Output): Promise<number> {
  const { env } = process;
  const dataFolder = dataFolderOf(options.data, env);
  const { file, config } = await loadConfig(options.config, dataFolder, env);
  await installSandbox(env, output.say);
  const stop = stopRequested();
  await using server = await outlastingOutage(
    () => startServer({ ...options, dataFolder, config, env, say: output.say }),
    output.say,
  );
  const { say, node } = server;
  const hasApi = node.roles.includes("api");

  say(`Data is kept in ${dataFolder}.${file ? ` The configuration is ${file}.` : ""}`);
  if (hasApi && !env.DROVER_API_KEY?.trim()) {
    if (output.isJson) say("DROVER_API_KEY is not set. Make a key with: drover keys create");
    else await outlastingOutage(() => issueFirstKey(server), say);
  }
  const usual = resolveModel("default", catalogueOf(config, env));
  if (usual.type === "endpoint") say(`The default model is ${usual.endpoint.name}.`);
  else if (usual.type === "local")
    say("No model provider is configured, so the default model is a small open one that runs on this machine.");
  else say(`There is no default model. ${usual.reason}`);
  if (!config.search.embedding)
    say("Memory search is by text alone. To search by meaning too, set search.embedding in drover.yaml.");
  const listening = `listening on ${server.address.url}`;
  if (output.isJson || !hasApi) output.announce(`${listening} as ${node.id}`);
  else {
    const link = await outlastingOutage(() => server.consoleLink(), say);
    output.announce(`${listening}\nOpen the console with this link, which works once: ${link}`);
  }
  if (usual.type === "local" && node.roles.includes("brain")) server.localModel();
  void shrinkIfIdle();

  const bytes = await Promise.race([stop, memoryPassed(node.memoryBytesMax)]);
  if (!bytes) return 0;
  const [held, allowed] = [bytes, node.memoryBytesMax ?? 0].map((each) => Math.round(each / 2 ** 20));
  say(
    `This server holds ${held} MB, past its limit of ${allowed} (node.memory_max_mb). It drains, and should be started again.`,
    { level: "warn" },
  );
  return restartWanted;
}

async function issueFirstKey({ store }: RunningServer): Promise<void> {
  const terms = { tenant: defaultTenant, name: "First start", scopes: keyScopes };
  if (await hasOperatorKey(store)) return;
  const { secret } =
    (await store.transaction(async (tx) => {
      // Nodes may start together.
      await lockName(tx, "first key");
      return (await hasOperatorKey(tx)) ? undefined : issueKey(tx, terms, Date.now());
    })) ?? {};
  if (!secret) return;
  console.log(`This is your API key. It is shown only once:\n\n  export DROVER_API_KEY=${secret}\n`);
}

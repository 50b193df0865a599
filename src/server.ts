import { getRequestListener } from "@hono/node-server";
import { createApp } from "./api/app.ts";
import { createAuthenticator } from "./api/auth.ts";
import { probesOnly } from "./api/cluster/probes-only.ts";
import { SignIns } from "./api/console/sign-ins.ts";
import { Site } from "./api/console/site.ts";
import { fire } from "./api/deployments/run.ts";
import { listen } from "./api/listen.ts";
import type { Node } from "./api/route.ts";
import { addStarters } from "./api/starter.ts";
import { KeptBackups } from "./backups/kept.ts";
import { Harnesses } from "./brain/harness/harnesses.ts";
import { clusterOf } from "./config/cluster.ts";
import { catalogueOf } from "./config/load.ts";
import { deadlinesOf, sandboxPolicyOf, turnLimitsOf } from "./config/runtime.ts";
import type { Config } from "./config/schema.ts";
import { telemetrySecrets } from "./config/telemetry.ts";
import { volumeSecrets } from "./config/volumes.ts";
import { holdDataFolder, type ServerAddress } from "./host/data-folder.ts";
import { startInterceptors } from "./interceptors/start.ts";
import { startAbilityNews } from "./jobs/abilities.ts";
import { startAudit } from "./jobs/audit.ts";
import { startCollector } from "./jobs/collector.ts";
import { startReaper } from "./jobs/reaper.ts";
import { startSchedules } from "./jobs/schedules.ts";
import { startWarming } from "./jobs/warming.ts";
import { Courier, passDeliveriesOn } from "./jobs/webhooks/courier.ts";
import { embeddingSecrets } from "./memory/embedder.ts";
import { startSearch } from "./memory/search.ts";
import { providerSecrets } from "./models/endpoints.ts";
import { type LocalModel, startLocalModel } from "./models/local/local-model.ts";
import { createModels } from "./models/models.ts";
import { createOutbound } from "./net/fetch.ts";
import { realNetwork } from "./net/guard.ts";
import { createGuarded } from "./net/guarded.ts";
import type { Role } from "./protocol/cluster.ts";
import type { FunctionTool } from "./protocol/functions.ts";
import type { Harness } from "./protocol/harness.ts";
import { defaultTenant, randomText } from "./protocol/ids.ts";
import type { Say } from "./protocol/output.ts";
import { TextGate } from "./protocol/text.ts";
import { startAdmission } from "./server/admission.ts";
import { openHands } from "./server/hands.ts";
import { OwnNode, openQueue, selfOf } from "./server/node.ts";
import { openStore } from "./server/store.ts";
import { startTelemetry } from "./server/telemetry.ts";
import { startTracing } from "./server/tracing.ts";
import { voiceOf } from "./server/voice.ts";
import { clusterIdOf } from "./store/cluster-id.ts";
import { loadBlocks } from "./store/identity/blocks.ts";
import { newSecret } from "./store/identity/keys.ts";
import type { Store } from "./store/store.ts";
import { Functions } from "./tools/functions/functions.ts";
import { createGateway } from "./tools/gateway.ts";
import { serverTools } from "./tools/server/source.ts";
import { createSources } from "./tools/sources.ts";
import { openVaults } from "./vault/vaults.ts";

export interface ServerOptions {
  readonly host: string;
  readonly port: number;
  readonly dataFolder: string;
  /** For a node of a cluster. Without it, both. */
  readonly role?: Role;
  readonly temporary?: boolean;
  /** It ends in a moment, so the folder's schedules, and its turns that are under way, are left for the next server. */
  readonly isBrief?: boolean;
  readonly config: Config;
  readonly env: NodeJS.ProcessEnv;
  readonly say: Say;
  /** Set if the process is another program's, which may bring code of its own. */
  readonly embedded?: { readonly tools?: readonly FunctionTool[]; readonly harnesses?: readonly Harness[] };
}

export interface RunningServer extends AsyncDisposable {
  readonly address: ServerAddress;
  readonly node: Node;
  readonly store: Store;
  /** It keeps secrets out of what it is given. */
  readonly say: Say;
  /** Starts the local model now, and not at its first request. */
  localModel(): LocalModel;
  /** A link that signs one browser in to the console, as the operator. */
  consoleLink(): Promise<string>;
}

/** The wiring: the only place that picks implementations. What is started here is stopped in reverse order. */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const { dataFolder, config, env, embedded } = options;
  await using started = new AsyncDisposableStack();
  const catalogue = catalogueOf(config, env);
  const gate = new TextGate([
    ...providerSecrets(catalogue),
    ...embeddingSecrets(config.search.embedding, env),
    ...telemetrySecrets(env),
    ...volumeSecrets(config.volumes, env),
    env.DROVER_HAND_TOKEN?.trim() ?? "",
  ]);
  const nodeId = `node_${randomText(12)}`;
  const { say, report } = voiceOf(options.say, gate, nodeId);
  const setting = { dataFolder, config, env, cluster: clusterOf(env), isBrief: !!options.isBrief, gate, say, report };
  const self = selfOf(setting, { ...options, id: nodeId });
  const [hasApi, hasBrains] = [self.roles.includes("api"), self.roles.includes("brain")];
  const functions = new Functions(embedded?.tools ?? []);
  const harnesses = new Harnesses(embedded?.harnesses ?? [], gate, report);

  const folder = started.use(holdDataFolder(dataFolder));
  const backups = new KeptBackups(dataFolder, say);
  const store = await openStore(setting, backups);
  started.defer(() => store.close());
  const { traceOf } = started.use(await startTracing(setting, store, nodeId));
  const queue = started.use(await openQueue(setting, store, self, options));

  const outbound = createOutbound(env);
  started.defer(() => outbound.close());
  let local: LocalModel | undefined;
  const localModel = () =>
    (local ??= startLocalModel({ file: config.local_model, env, outbound, report: say, progress: process.stderr }));
  started.defer(() => local?.stop());
  const origin = (setting.cluster && (await clusterIdOf(store))) ?? randomText(24);
  const models = createModels({
    catalogue,
    outbound,
    deadlines: deadlinesOf(config),
    slots: config.turns.running_max,
    summaryModel: config.summary_model,
    origin,
    local: localModel,
  });
  await addStarters(store, models, Date.now());

  const memory = started.use(await startSearch({ store, config: config.search, env, outbound, say, report }));

  const blocks = await loadBlocks(store);
  const { egress } = sandboxPolicyOf(config, env);
  const guarded = started.adopt(createGuarded({ ...egress, network: realNetwork, blocks }), (client) => client.close());
  const vaults = started.use(await openVaults({ store, guarded, dataFolder, env, say }));
  if (!hasBrains) passDeliveriesOn(store);
  else if (!options.isBrief)
    started.use(await Courier.start({ store, guarded, safe: vaults.safe, blocks, now: Date.now, report }));
  const interceptors = await startInterceptors({
    store,
    models,
    outbound,
    config: config.interceptors,
    configFolder: config.folder ?? dataFolder,
    env,
    deriveKey: (use) => vaults.deriveKey(use),
    report,
  });
  const hands = started.use(await openHands(setting, { store, blocks, vaults, interceptors }));
  const { sandboxes } = hands;
  const ownAddress = (): string | undefined =>
    (config.public_url ?? (!hasApi || everyAddress.test(listener.url) ? undefined : listener.url))?.replace(
      /\/*$/,
      "/",
    );
  const sources = started.use(
    createSources({
      sandbox: hands.source,
      sandboxes,
      ownAddress,
      server: serverTools(store, memory),
      functions,
      store,
      vaults,
      guarded,
      outbound,
      web: config.web,
      env,
    }),
  );
  const gateway = createGateway({
    sources,
    interceptors,
    blocks,
    store,
    vaults,
    guarded,
    gate,
    traceOf,
    now: Date.now,
  });
  const admission = await startAdmission(setting, store);
  const shared = { admission, store, models, sandboxes, memory, gateway, functions, harnesses, interceptors, blocks };

  const world = { ...shared, gate, limits: turnLimitsOf(config), now: Date.now };
  const node = new OwnNode(setting, self, queue, world);

  const stopping = new AbortController();
  const key = newSecret();
  const admin = env.DROVER_API_KEY?.trim() || undefined;
  const site = new Site(config.public_url);
  const signIns = new SignIns(store, site, admin);
  const services = {
    ...shared,
    node,
    queue,
    vaults,
    guarded,
    signIns,
    site,
    canSearch: sources.canSearch,
    scratchFolder: dataFolder,
    ownAddress,
    stopping: stopping.signal,
  };
  const authenticate = createAuthenticator(store, { admin, local: key }, signIns);
  const { probes } = started.use(await startTelemetry(setting, { services, authenticate }));
  const app = hasApi ? createApp({ services, authenticate, probes, gate, origin, report }) : probesOnly(probes);
  // Hono's lighter Request and Response are globals, which are not ours to replace in another's program.
  const listener = await listen(getRequestListener(app.fetch, { overrideGlobalObjects: !embedded }), options);
  const address = { url: listener.url, key, temporary: options.temporary };

  started.use(startCollector(sandboxes, backups, report));
  started.use(startReaper(sandboxes, report));
  if (!options.isBrief) started.use(startWarming(sandboxes, report));
  started.use(startAudit({ store, sandboxes, blocks, backups, report }));
  started.use(startAbilityNews(store, report));
  const runner = { ...services, gate, report };
  if (!options.isBrief) started.use(startSchedules({ store, fire: (...due) => fire(runner, ...due), say, report }));
  started.defer(() => listener.drain());
  started.defer(() => stopping.abort());
  started.defer(() => node.drain());
  node.start();
  hands.connect();
  folder.announce(address);

  // A browser cannot open the address that stands for all of a machine's.
  const ownUrl = listener.url.replace(everyAddress, "//localhost:");
  const consoleLink = async () =>
    (await signIns.link({ tenant: defaultTenant, key_id: "key_local" }, ownUrl, Date.now())).url;
  const running = started.move();
  return {
    address,
    node,
    store,
    say,
    localModel,
    consoleLink,
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}

const everyAddress = /\/\/(0\.0\.0\.0|\[::\]):/;

import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout } from "node:timers/promises";
import pg from "pg";
import { DroverClient, DroverError } from "../../src/client/index.ts";
import { type Cluster, startCluster } from "../cluster/cluster.ts";
import { lastingPort, until } from "../cluster/launch.ts";
import { diceOf } from "./dice.ts";
import type { Evidence } from "./evidence.ts";
import { type FaultName, wreak } from "./faults.ts";
import { findLeftovers, readLog } from "./inspect.ts";
import { startOutside } from "./outside.ts";
import { type Relay, startRelay } from "./relay.ts";
import { insist, User } from "./user.ts";

export interface Chaos {
  readonly folder: string;
  readonly seed: number;
  readonly sessions: number;
  readonly seconds: number;
  readonly faults: readonly FaultName[];
  readonly servers?: number;
  readonly hands?: number;
  readonly say?: (line: string) => void;
  /** More of drover.yaml. */
  readonly config?: object;
  /** Runs once the sessions have been made, before their first messages. */
  readonly prepare?: (cluster: Cluster, sessions: string[]) => Promise<void>;
}

/** After the last fault is mended, for the sessions to finish, and again for what they leave to be cleared away. */
const recoveryMs = 150_000;

/** Drives sessions on a new cluster while it breaks, lets it recover, deletes them, and returns all that was seen. */
export async function runChaos(chaos: Chaos): Promise<Evidence & { faults: FaultName[] }> {
  const { folder, sessions, servers = 2, hands = 2, say = () => {} } = chaos;
  const dice = (name: string) => diceOf(chaos.seed, name);
  // About 40 steps a second in all, which two cores can bear beside the faults.
  const thinkMs = Math.max(sessions * 50, 1000);
  await using started = new AsyncDisposableStack();
  const outside = started.use(await startOutside(dice("model"), thinkMs));
  const providerKey = `sk-${randomUUID()}`;
  const env = { ANTHROPIC_BASE_URL: outside.modelUrl, ANTHROPIC_API_KEY: providerKey };
  const config = { egress: { allow_private: ["127.0.0.1"] }, ...chaos.config };
  const cluster = started.use(await startCluster({ folder, env, config }));
  const { nodes, s3, postgres } = cluster;
  await Promise.all(Array.from({ length: servers }, () => nodes.addServer()));
  const relays: Relay[] = [];
  while (relays.length < hands) {
    const port = await lastingPort();
    const relay = started.use(await startRelay(port));
    relays.push(relay);
    await nodes.addHand(["--capacity", `${sessions}`, "--advertise", relay.address], { port });
  }

  const routing = dice("routing");
  const client = new DroverClient(() => ({ url: routing.pick(nodes.servers).url, key: nodes.env.DROVER_API_KEY }));
  const [calm, over] = [new AbortController(), new AbortController()];
  started.defer(() => over.abort());
  setMaxListeners(0, over.signal);
  const environment = await client.post("/v1/environments", {
    body: { name: "chaos", config: { type: "cloud", networking: { type: "limited", allowed_hosts: ["127.0.0.1"] } } },
  });
  const agent = { type: "agent_with_overrides", id: "agent_starter", model: outside.model } as const;
  const users: User[] = [];
  while (users.length < sessions) {
    const { id } = await client.post("/v1/sessions", { body: { agent, environment_id: environment.id } });
    users.push(new User(client, id, over.signal));
  }
  await chaos.prepare?.(
    cluster,
    users.map(({ session }) => session),
  );
  const working = users.map(async (user, index) => {
    const stop = (error: unknown) =>
      void (user.trouble ??= over.signal.aborted ? "it did not finish in time" : String(error));
    const own = dice(`user ${index}`);
    user.listen().catch(stop);
    await setTimeout(own.between(0, thinkMs));
    await user.work(own, calm.signal).catch(stop);
  });

  async function progress(): Promise<void> {
    const results = () =>
      users.map(({ streamed }) => streamed.filter(({ type }) => type === "agent.tool_result").length);
    const before = results();
    await until(() => results().every((now, index) => now >= (before[index] ?? 0) + 2), 60_000, 250).catch(() => {});
  }
  const faults = await wreak({ ...cluster, relays, stepMs: thinkMs + 500, progress }, { ...chaos, dice, say });
  say("all is mended");
  calm.abort();
  const deadline = globalThis.setTimeout(() => over.abort(), recoveryMs);
  await Promise.all(working);
  clearTimeout(deadline);

  say("reading the logs");
  const database = started.adopt(new pg.Client(postgres.url), (each) => each.end());
  await database.connect();
  const seen = [];
  for (const { session: id, acknowledged, streamed, trouble } of users) {
    const history = await Array.fromAsync(client.list("/v1/sessions/:session/events", { params: { session: id } }));
    seen.push({ id, trouble, acknowledged, streamed: [...streamed], history, log: await readLog(database, s3, id) });
  }

  say("deleting the sessions");
  const clearing = AbortSignal.timeout(recoveryMs);
  for (const { session } of users)
    await insist(clearing, () => client.delete("/v1/sessions/:session", { params: { session } })).catch(
      (error: unknown) => error instanceof DroverError || Promise.reject(error),
    );
  let leftovers = await findLeftovers(database, cluster);
  while (leftovers.length > 0 && !clearing.aborted)
    leftovers = await setTimeout(1000).then(() => findLeftovers(database, cluster));

  const printed = [...nodes.servers, ...nodes.hands]
    .map(({ name, output }) => output.replace(/^/gm, `${name}: `))
    .join("\n");
  const { DROVER_MASTER_KEY = "", DROVER_HAND_TOKEN, DROVER_API_KEY } = nodes.env;
  const secrets = [providerKey, DROVER_MASTER_KEY, DROVER_HAND_TOKEN, DROVER_API_KEY, s3.env.AWS_SECRET_ACCESS_KEY];
  return { sessions: seen, witnessed: outside.witnessed, leftovers, printed, secrets, faults };
}

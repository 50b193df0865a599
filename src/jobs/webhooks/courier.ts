import PQueue from "p-queue";
import type { Guarded } from "../../net/guarded.ts";
import { signed } from "../../net/webhook-signature.ts";
import { messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Blocks } from "../../store/identity/blocks.ts";
import { hasKeyEnded } from "../../store/identity/keys.ts";
import type { Store } from "../../store/store.ts";
import { dropOldDeliveries, type EndpointRef } from "../../store/webhooks/deliveries.ts";
import { findEndpoint, type StoredEndpoint } from "../../store/webhooks/endpoints.ts";
import { freeOwnLeases, type Leased, leaseDelivery, listAwaited, settleDelivery } from "../../store/webhooks/leases.ts";
import { dropOldPushes } from "../../store/webhooks/pushes.ts";
import type { Safe } from "../../vault/safe.ts";
import { Job } from "../job.ts";
import { type Answer, asAsked, type Posting, post, retryTime } from "./attempt.ts";

export interface CourierParts {
  readonly store: Store;
  readonly guarded: Guarded;
  readonly safe: Pick<Safe, "signingSecrets" | "pushSecrets">;
  readonly blocks: Pick<Blocks, "against">;
  readonly now: () => number;
  readonly report: Report;
}

const deliveriesOf = ({ news }: Store) => news.topic<EndpointRef>("deliveries");

/** For a node that has no courier. If the news is lost, the others' next sweep finds the delivery. */
export function passDeliveriesOn(store: Store): void {
  const topic = deliveriesOf(store);
  store.signals.on("delivery", ({ tenant, id }) => topic.tellOthers({ tenant, id }));
}

/**
 * Empties the outbox, beside the couriers of other nodes. Each endpoint has a narrow lane of its own, and each tenant a
 * wider one, so a slow one fills only that.
 */
export class Courier implements AsyncDisposable {
  readonly #parts: CourierParts;
  readonly #lanes = new Map<string, PQueue>();
  readonly #all = new PQueue({ concurrency: limits.webhookRequestsMax });
  readonly #stopping = new AbortController();
  readonly #sweeper: Job;
  readonly #pruner: Job;

  private constructor(parts: CourierParts) {
    this.#parts = parts;
    this.#sweeper = new Job(() => this.#sweep(), limits.webhookLookMs, parts.report);
    this.#pruner = new Job(() => this.#prune(), limits.collectEveryMs, parts.report, {
      store: parts.store,
      name: "outbox_pruner",
    });
    parts.store.signals.on("delivery", (endpoint) => this.#visit(endpoint));
    deliveriesOf(parts.store).on((endpoint) => this.#visit(endpoint));
  }

  static async start(parts: CourierParts): Promise<Courier> {
    // If this fails, as on a full disk, the leases lapse by themselves.
    await parts.store.transaction((tx) => freeOwnLeases(tx, parts.now())).catch(parts.report);
    return new Courier(parts);
  }

  /** Requests that are under way are dropped, to be made again by the next server. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#sweeper, this.#pruner].map((job) => job[Symbol.asyncDispose]()));
    await Promise.all([...this.#lanes.values()].map((lane) => lane.onIdle()));
  }

  /** Finds what no signal tells of: retries, and what an earlier server or another has left. */
  async #sweep(): Promise<void> {
    const { store, now } = this.#parts;
    for (const { due_at, ...endpoint } of await listAwaited(store)) {
      if (due_at <= now()) this.#visit(endpoint);
      this.#sweeper.runIn(Math.max(due_at - now(), limits.webhookLookMsMin));
    }
  }

  async #prune(): Promise<void> {
    const { store, now } = this.#parts;
    await store.transaction((tx) => dropOldPushes(tx, now()));
    if (await store.transaction((tx) => dropOldDeliveries(tx, now()))) this.#pruner.runIn(0);
  }

  /** One visit that waits is enough, since each that finds a delivery asks for the next. */
  #visit(endpoint: EndpointRef): void {
    if (this.#stopping.signal.aborted) return;
    // The pushes of a task go one at a time, so that they arrive in order.
    const isPush = endpoint.id.startsWith("push_");
    const lane = this.#laneOf(endpoint.id, isPush ? 1 : limits.webhookRequestsPerEndpointMax);
    const deliver = () =>
      this.#laneOf(`tenant:${endpoint.tenant}`, limits.webhookRequestsPerTenantMax).add(() =>
        this.#all.add(() => this.#deliverNext(endpoint)),
      );
    if (lane.size === 0) lane.add(isPush ? () => this.#asCaller(endpoint, deliver) : deliver).catch(this.#parts.report);
  }

  /** A caller can make any number of push configurations, so together they get only what one endpoint does. */
  async #asCaller(ref: EndpointRef, deliver: () => Promise<void>): Promise<void> {
    const stored = !this.#stopping.signal.aborted && (await findEndpoint(this.#parts.store, ref));
    const push = stored && stored.endpoint.push;
    if (push) await this.#laneOf(`${ref.tenant} ${push.key_id}`, limits.webhookRequestsPerEndpointMax).add(deliver);
  }

  #laneOf(name: string, concurrency: number): PQueue {
    const open = this.#lanes.get(name);
    if (open) return open;
    const lane = new PQueue({ concurrency });
    this.#lanes.set(name, lane);
    lane.addEventListener("idle", () => this.#lanes.delete(name));
    return lane;
  }

  async #deliverNext(ref: EndpointRef): Promise<void> {
    const { store, now } = this.#parts;
    const { signal } = this.#stopping;
    const delivery = !signal.aborted && (await store.transaction((tx) => leaseDelivery(tx, ref, now())));
    const stored = delivery && (await findEndpoint(store, ref));
    if (!delivery || !stored) return;
    this.#visit(ref);

    const start = now();
    const { askedMs, ...answer } = await this.#send(stored, delivery);
    if (signal.aborted && answer.http_status === null) return;
    const end = now();
    const attempt = { at: timestamp(start), duration_ms: end - start, ...answer };
    const retryAt = answer.error === null ? undefined : retryTime(delivery, end, Math.random(), askedMs);
    await store.transaction((tx) => settleDelivery(tx, delivery, { attempt, retryAt, now: end }));
    if (retryAt !== undefined) this.#sweeper.runIn(retryAt - end);
  }

  /** It rejects for a push whose caller may no longer read the task. */
  async #proofFor(stored: StoredEndpoint, { id, event }: Leased): Promise<Posting["proof"]> {
    const { store, safe, blocks, now } = this.#parts;
    const {
      tenant,
      endpoint: { push },
    } = stored;
    if (!push) return signed(id, event, await safe.signingSecrets(store, stored, now()));
    const blocked = blocks.against({ tenant, key: push.key_id });
    if (blocked || (await hasKeyEnded(store, tenant, push.key_id, now())))
      throw new Error(blocked ?? "its key has ended");
    return asAsked(push, await safe.pushSecrets(store, stored));
  }

  async #send(stored: StoredEndpoint, delivery: Leased): Promise<Answer> {
    const { guarded } = this.#parts;
    try {
      const proof = await this.#proofFor(stored, delivery);
      const posting = { url: stored.endpoint.url, id: delivery.id, body: delivery.event, proof };
      return await post(guarded.fetchFor({ tenant: stored.tenant }), posting, this.#stopping.signal);
    } catch (error) {
      return { http_status: null, error: messageOf(error) };
    }
  }
}

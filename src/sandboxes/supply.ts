import assert from "node:assert";
import { TreeReader } from "../blobs/trees/reader.ts";
import { tarOf } from "../blobs/trees/tar.ts";
import type {
  BaselineLine,
  BaselineRun,
  Ended,
  HandRequestOf,
  HandResults,
  Opened,
  Supply,
  Wants,
} from "../protocol/hand.ts";
import { newId } from "../protocol/ids.ts";
import { KeyedMutex } from "../protocol/keyed-mutex.ts";
import { limits } from "../protocol/limits.ts";
import type { SandboxRef } from "../protocol/sandbox.ts";
import type { Layers } from "../protocol/tree.ts";
import { BrokenRun, saveSegment } from "../store/sandboxes/trees.ts";
import type { Store } from "../store/store.ts";
import type { HandClient } from "./hand-client.ts";

/** Moving a sandbox's files between the blob store and a hand. */

export interface Ends {
  readonly store: Store;
  readonly hand: HandClient;
}

/** Sends bytes to a hand, and returns the id that a request can name them by. */
export async function transfer(
  hand: HandClient,
  bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
): Promise<string> {
  const id = newId("xfer");
  const pending: Uint8Array[] = [];
  let [sent, received] = [0, 0];
  const flush = async () => {
    await hand.request({
      method: "transfer",
      transfer: id,
      offset: sent,
      data: Buffer.concat(pending.splice(0)).toString("base64"),
    });
    sent = received;
  };
  for await (const chunk of bytes) {
    pending.push(chunk);
    received += chunk.length;
    if (received - sent >= limits.archiveChunkBytes) await flush();
  }
  await flush();
  return id;
}

/** A hand's sandboxes that lack the same layer take turns, so that the first supplies it and the rest find it there. */
const sharedSupplies = new WeakMap<HandClient, KeyedMutex>();

/** Has a hand open a sandbox, and supplies whatever it lacks for that. */
export function openOn(ends: Ends, opening: Omit<HandRequestOf<"open">, "method" | "supplied">) {
  return supplying<Opened | Ended>(ends, opening.sandbox.tenant, opening.layers, (supplied) =>
    ends.hand.request({ method: "open", ...opening, supplied }),
  );
}

type Supplied = HandRequestOf<"open">["supplied"];

/** Asks a hand until it wants nothing more of these layers. */
export async function supplying<Reply extends object>(
  { store, hand }: Ends,
  tenant: string,
  layers: Layers,
  ask: (supplied: Supplied) => Promise<Reply | Wants>,
): Promise<Reply> {
  const reader = new TreeReader(store.blobs, tenant);
  async function* bytesOf(what: Supply): AsyncGenerator<Buffer> {
    const head = layers[what === "baseline" ? "own" : what] ?? assert.fail(`the hand wants ${what}, and there is none`);
    const { tree, run } = await reader.read(head);
    if (what !== "baseline") return yield* tarOf(tree, reader, { sparse: true });
    const line = (value: BaselineRun | BaselineLine) => Buffer.from(`${JSON.stringify(value)}\n`);
    yield line({ head, segments: run.segments, bytes: run.bytes });
    for (const change of tree) yield line(change);
  }

  async function supply(reply: Reply | Wants): Promise<Reply> {
    for (let attempt = 0; "wants" in reply; attempt++) {
      if (attempt === limits.handAttempts) throw new Error("the hand keeps losing its files");
      const supplied: Supplied = {};
      for (const what of reply.wants) supplied[what] = await transfer(hand, bytesOf(what));
      reply = await ask(supplied);
    }
    return reply;
  }

  const first = await ask({});
  const shared = (["image", "packages"] as const).find((layer) => "wants" in first && first.wants.includes(layer));
  if (!shared) return supply(first);
  const mutex = sharedSupplies.get(hand) ?? new KeyedMutex();
  sharedSupplies.set(hand, mutex);
  return mutex.run(layers[shared]?.segment ?? shared, async () => supply(await ask({})));
}

export type Fetched = Exclude<HandResults["checkpoint"], { segment: unknown }>;

/** Makes durable what a hand has captured, up to these ids at least. */
export async function fetchCaptures({ store, hand }: Ends, sandbox: SandboxRef, ids: string[]): Promise<Fetched> {
  for (let last: { stored?: string; broken?: true } = {}; ; ) {
    const reply = await hand.request({ method: "checkpoint", sandbox, ids, ...last });
    if (!("segment" in reply)) return reply;
    const { data, ...segment } = reply.segment;
    last = await saveSegment(
      store,
      sandbox.tenant,
      { ...segment, bytes: Buffer.from(data, "base64") },
      sandbox.id,
    ).then(
      () => ({ stored: segment.digest }),
      (error: unknown) => (error instanceof BrokenRun ? { broken: true as const } : Promise.reject(error)),
    );
  }
}

import assert from "node:assert";
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Tree } from "../../blobs/trees/reader.ts";
import { TreeWriter } from "../../blobs/trees/segment.ts";
import type { Sender } from "../../net/guarded.ts";
import type { HandoffExtent, Offer, TreeName } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import { Slots } from "../../protocol/slots.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { type Layers, lowerNames, type TreeEntry, type TreePath, type TreeRef } from "../../protocol/tree.ts";
import { type HandoffRecord, handoffIdOf, saveHandoff } from "../../store/sandboxes/handoffs.ts";
import { Intake } from "../../store/sandboxes/intake.ts";
import type { Transaction } from "../../store/store.ts";
import { workspaceOf } from "../diff.ts";
import { type Known, knownOf } from "./known.ts";
import { chunksIn, parseListing, totalsOf } from "./listings.ts";
import { type HandoffParts, refused } from "./parts.ts";
import { type Line, pull } from "./pull.ts";
import { verifyOffer } from "./tokens.ts";

export interface Receiving {
  readonly token: string;
  /** On whose behalf it is pulled. */
  readonly sender: Sender;
  /** The key that the receiving session belongs to. */
  readonly key_id: string;
  /** The most that is taken. */
  readonly extent: HandoffExtent;
  /** The layers of the receiving sandbox, if there is one yet. What it has outside its workspace stays. */
  readonly present?: Layers;
  readonly signal: AbortSignal;
  /** Sees the offer before anything is pulled, and throws to refuse it. */
  admit?(offer: Offer, id: string): Promise<void> | void;
}

/** An offer's files, verified and stored. They stay only if `keep` is called soon. */
export interface Arrival {
  readonly id: string;
  readonly offer: Offer;
  readonly workspace: Tree;
  /** The lower ones are there only if they were offered and taken. */
  readonly layers: Layers;
  keep(tx: Transaction, by: Pick<HandoffRecord, "session_id" | "invocation_id">): Promise<HandoffRecord>;
  discard(): Promise<void>;
}

/** Each holds its trees and a batch of blobs in memory. */
const slots = new Slots(limits.handoffPullsAtOnceMax, "handoffs are being pulled");

export async function receive(parts: HandoffParts, receiving: Receiving): Promise<Arrival> {
  const { store, vaults, guarded } = parts;
  const { sender, key_id } = receiving;
  const { tenant } = sender;
  using _slot = slots.take(tenant);
  const intake = new Intake(store, tenant);
  try {
    const signal = AbortSignal.any([receiving.signal, timeoutSignal(limits.handoffPullMs)]);
    const fetch = guarded.fetchFor(sender);
    const offer = await verifyOffer(vaults.signingKey, receiving.token, fetch, signal);
    const id = handoffIdOf("received", offer.sender, offer.jti);
    await receiving.admit?.(offer, id);
    const known = await knownOf(store, tenant, { peer: offer.sender, key_id });
    const puller = new Puller({ own: vaults.signingKey, offer, fetch, signal }, known, intake);
    const { workspace, layers } = await puller.all(receiving);
    return {
      id,
      offer,
      workspace,
      layers,
      discard: () => intake.discard(),
      async keep(tx, by) {
        intake.requireKept();
        const { sender: peer, ...claims } = offer;
        const extent = (layers.image ?? layers.packages) ? "environment" : "workspace";
        const counts = { ...totalsOf(workspace), ...puller.moved };
        const times = { created_at: Date.now(), expires_at: offer.exp * 1000 };
        const record = {
          tenant,
          id,
          key_id,
          direction: "received",
          peer,
          extent,
          claims,
          ...by,
          ...counts,
          ...times,
        } as const;
        await saveHandoff(tx, record, layers);
        return record;
      },
    };
  } catch (error) {
    await intake.discard();
    throw error;
  }
}

const workspaceRoot = guestPaths.workspace.slice(1);
const plainFolder: TreeEntry = { type: "folder", mode: 0o755, mtime: 0 };

/** Makes layers of an offer's trees, from the chunks that are known and those that it pulls. */
class Puller {
  readonly moved = { moved_blobs: 0, moved_bytes: 0 };
  readonly #line: Line;
  readonly #known: Known;
  readonly #intake: Intake;
  #bytes = 0;

  constructor(line: Line, known: Known, intake: Intake) {
    this.#line = line;
    this.#known = known;
    this.#intake = intake;
  }

  async all({ extent, present = {} }: Receiving): Promise<{ workspace: Tree; layers: Layers }> {
    const { reader } = this.#known;
    const workspace = await this.#listed("workspace");
    const lower: Layers = {};
    for (const name of extent === "environment" ? lowerNames : []) {
      const listing = this.#line.offer.trees[name];
      if (listing)
        lower[name] =
          this.#known.layers.get(`${name} ${listing.digest}`) ?? (await this.#write(await this.#listed(name)));
    }
    const isRebased =
      Object.keys(lower).length > 0 && lowerNames.some((name) => !isDeepStrictEqual(lower[name], present[name]));
    const base = isRebased ? undefined : present.own;

    const wanted = new Map([[workspaceRoot, { ...plainFolder, mtime: Date.now() }]] as [TreePath, TreeEntry][]);
    for (const [path, entry] of workspace) wanted.set(`${workspaceRoot}/${path}`, entry);
    // What the sender has removed of its environment's files must not show through.
    for (const path of (await workspaceOf(reader, lower)).keys()) {
      const whole = `${workspaceRoot}/${path}`;
      if (!wanted.has(whole) && wanted.get(posix.dirname(whole))?.type === "folder")
        wanted.set(whole, { type: "whiteout" });
    }
    return { workspace, layers: { ...lower, own: await this.#write(wanted, base) } };
  }

  async #listed(name: TreeName): Promise<Tree> {
    const { digest, size } = this.#line.offer.trees[name] ?? assert.fail(`the offer has no ${name}`);
    const tree = await parseListing(Buffer.concat(await Array.fromAsync(pull(this.#line, [[digest, size]]))), name);
    this.#bytes += totalsOf(tree).bytes;
    if (this.#bytes > limits.handoffBytesMax)
      throw refused(`its files are over the limit of ${limits.handoffBytesMax} bytes`);
    return tree;
  }

  /** With a `base`, the tree takes the place of that one's workspace. */
  async #write(tree: Tree, base?: TreeRef): Promise<TreeRef> {
    const { reader, chunks: known } = this.#known;
    const before = base && (await reader.read(base));
    const writer = new TreeWriter(before?.run);
    const sealIfFull = () => (writer.isFull ? this.#intake.save(writer.seal()) : undefined);
    const chunks = [...chunksIn(tree)];
    const isKnown = ([digest, length]: [string, number]) => known.get(digest) === length;
    for await (const content of pull(
      this.#line,
      chunks.filter((chunk) => !isKnown(chunk)),
    )) {
      this.moved.moved_blobs++;
      this.moved.moved_bytes += content.length;
      writer.addChunk(content);
      await sealIfFull();
    }
    const copied = chunks.filter(isKnown).flatMap(([digest]) => (writer.run.chunks.has(digest) ? [] : digest));
    for await (const content of reader.content({ chunks: copied })) {
      writer.addChunk(content);
      await sealIfFull();
    }

    const gone = [...(before?.tree.keys() ?? [])].filter(
      (path) => path.startsWith(`${workspaceRoot}/`) && !tree.has(path),
    );
    for (const path of [...gone, ...tree.keys()]) {
      const entry = tree.get(path);
      if (!isDeepStrictEqual(entry, before?.tree.get(path))) writer.addChange([path, entry ?? null]);
      await sealIfFull();
    }
    await this.#intake.save(writer.seal());
    return writer.run.head ?? assert.fail("a sealed run has a head");
  }
}

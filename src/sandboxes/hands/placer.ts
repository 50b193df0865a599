import { limits } from "../../protocol/limits.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import { findHand } from "../../store/sandboxes/hands.ts";
import { adoptLocal, countPlaced, movePlacement } from "../../store/sandboxes/placements.ts";
import type { SandboxRecord } from "../../store/sandboxes/sandboxes.ts";
import { findSession } from "../../store/sessions/sessions.ts";
import type { Store, Transaction } from "../../store/store.ts";
import type { HandClient } from "../hand-client.ts";
import type { SandboxPolicy } from "../policy.ts";
import { choose, type NoHand } from "./choice.ts";
import type { Hands, Standing } from "./hands.ts";

/** Where a sandbox is. `sandbox` names the placement, so that the hand answers for no other copy. */
export interface Site {
  readonly hand: HandClient;
  readonly sandbox: SandboxRef;
}

export interface PlacerParts {
  readonly store: Store;
  readonly hands: Hands;
  readonly policy: SandboxPolicy;
}

export const refOf = ({ tenant, id, placement }: SandboxRecord): SandboxRef => ({ tenant, id, placement });

/** Gives sandboxes to hands, in the store. */
export class Placer {
  readonly #parts: PlacerParts;
  #adopted: Promise<void> | undefined;

  constructor(parts: PlacerParts) {
    this.#parts = parts;
  }

  /** Before any record is read: a server that has had no other hand so far wrote down nothing of its local one's. */
  ready(): Promise<void> {
    const { store, hands } = this.#parts;
    if (hands.only || !hands.local) return Promise.resolve();
    const unwritten = ({ placement }: SandboxRef) => placement === 0;
    return (this.#adopted ??= hands.local
      .request({ method: "list" })
      .then(({ sandboxes }) => store.transaction((tx) => adoptLocal(tx, sandboxes.filter(unwritten))))
      // A local hand that does not start is asked again next time, and keeps nobody from the others.
      .catch(() => void (this.#adopted = undefined)));
  }

  /**
   * Gives a hand to a sandbox that has none, or whose hand is `gone`. Returns nothing if what that was decided from no
   * longer holds: then the record is to be read again.
   */
  async place(record: SandboxRecord, gone?: Standing): Promise<Site | NoHand | undefined> {
    const { store, hands, policy } = this.#parts;
    const owner = await findSession(store, { tenant: record.tenant, id: record.owner });
    const needs = { options: record.spec.options, tools: (owner?.settings.hand_tools ?? []).map(({ name }) => name) };
    const chosen = choose(policy, await hands.all(), needs, await countPlaced(store));
    if ("why" in chosen) return chosen;
    const placement = await store.transaction(async (tx) =>
      (await hasRoom(tx, chosen)) && (await isStillGone(tx, record, gone))
        ? movePlacement(tx, refOf(record), chosen.key)
        : undefined,
    );
    if (placement !== undefined) return { hand: chosen.client, sandbox: { ...refOf(record), placement } };
    await hands.refresh();
    return undefined;
  }
}

/** The lock on the hand's row makes servers count one after another. The local hand has only one server. */
async function hasRoom(tx: Transaction, { key, record }: Standing): Promise<boolean> {
  const present = record && (await findHand(tx, key));
  if (record && (present?.said.state !== "ready" || present.drained_at !== null)) return false;
  return ((await countPlaced(tx, key)).get(key) ?? 0) < (present?.said.capacity ?? limits.sandboxesLiveMax);
}

/** A server may have been frozen since it judged, and the hand be back and at work. */
async function isStillGone({ db, blobs }: Transaction, { hand }: SandboxRecord, gone?: Standing): Promise<boolean> {
  return (
    !hand || !gone || ((await findHand({ db, blobs }, hand))?.sent_at ?? gone.record?.sent_at) === gone.record?.sent_at
  );
}

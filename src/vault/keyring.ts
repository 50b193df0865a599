import assert from "node:assert";
import { hkdfSync, randomBytes } from "node:crypto";
import { invalid, OperatorError } from "../protocol/errors.ts";
import { KeyedMutex } from "../protocol/keyed-mutex.ts";
import { timestamp } from "../protocol/time.ts";
import type { MasterKey } from "../protocol/vault.ts";
import type { Reader, Store } from "../store/store.ts";
import type { KeyringRow } from "../store/tables/vaults.ts";
import { findKeyring, offerKeyring, replaceKeyring } from "../store/vaults/keyring.ts";
import { decrypt, encrypt, keyBytes, type Place } from "./cipher.ts";
import { type KeySource, masterIdOf } from "./master-key.ts";
import { answerRollCalls, hostsLacking } from "./roll-call.ts";

/** In base64. */
interface Keys {
  /** Other keys are derived from it. It never changes. */
  readonly root: string;
  /** The last one seals. Each rotation adds one, so an old backup with its master key opens nothing newer. */
  readonly sealing: readonly string[];
}

interface Ring {
  readonly row: KeyringRow;
  readonly keys: Keys;
}

const newKey = () => randomBytes(keyBytes).toString("base64");

function rowOf(master: Buffer, keys: Keys, rotated_at: number | null): KeyringRow {
  return { master_id: masterIdOf(master), sealed: encrypt(master, ["keyring"], JSON.stringify(keys)), rotated_at };
}

async function unlock(row: KeyringRow, source: KeySource): Promise<Ring> {
  const { current, next } = await source.read();
  const master = [current, next].find((key) => key && masterIdOf(key) === row.master_id);
  if (!master) {
    const found = current ? `holds another key (${masterIdOf(current)})` : "does not exist";
    throw new OperatorError(
      `The secrets in this database are sealed under the master key ${row.master_id}, and ${source.name} ${found}. ` +
        "Nothing was changed. Supply that key in DROVER_MASTER_KEY or DROVER_MASTER_KEY_FILE, or see docs/vaults.md if it is lost.",
    );
  }
  const text = decrypt(master, ["keyring"], row.sealed);
  if (!text) throw new OperatorError("The keyring in this database is damaged. Restore the database from a backup.");
  if (master !== current) await source.promote();
  return { row, keys: JSON.parse(text) as Keys };
}

/** The keys that seal secrets. They are one row, sealed under the master key, so a rotation is one small commit. */
export class Keyring {
  readonly #store: Store;
  readonly #source: KeySource;
  readonly #mutex = new KeyedMutex();
  #ring: Ring;

  private constructor(store: Store, source: KeySource, ring: Ring) {
    this.#store = store;
    this.#source = source;
    this.#ring = ring;
    answerRollCalls(store.news, source);
  }

  static async open(store: Store, source: KeySource): Promise<Keyring> {
    if (!(await findKeyring(store))) {
      const first = rowOf(await source.first(), { root: newKey(), sealing: [newKey()] }, null);
      await store.transaction((tx) => offerKeyring(tx, first));
    }
    return new Keyring(store, source, await unlock(await keyringIn(store), source));
  }

  async seal(reader: Reader, place: Place, text: string): Promise<string> {
    const { sealing } = (await this.#latest(reader)).keys;
    const key = sealing.at(-1) ?? assert.fail("a keyring is never empty");
    return `${sealing.length - 1}:${encrypt(Buffer.from(key, "base64"), place, text)}`;
  }

  async unseal(reader: Reader, place: Place, sealed: string): Promise<string> {
    const [generation, box = ""] = sealed.split(":");
    const keyIn = ({ keys }: Ring) => keys.sealing[Number(generation)];
    const key = keyIn(this.#ring) ?? keyIn(await this.#latest(reader));
    const text = key && decrypt(Buffer.from(key, "base64"), place, box);
    if (text) return text;
    throw new OperatorError(`The secret of ${place.join(" ")} is damaged, or was sealed for another row. Replace it.`);
  }

  derive(use: string): Buffer {
    return Buffer.from(hkdfSync("sha256", Buffer.from(this.#ring.keys.root, "base64"), "", use, keyBytes));
  }

  async describe(): Promise<MasterKey> {
    const { master_id, rotated_at } = await keyringIn(this.#store);
    const rotated = timestamp(rotated_at);
    return { type: "master_key", id: master_id, source: this.#source.kind, rotated_at: rotated };
  }

  rotate(now: number): Promise<MasterKey> {
    return this.#mutex.run("rotation", async () => {
      const { row, keys } = await this.#latest(this.#store);
      const next = await this.#source.next();
      if (!next || masterIdOf(next) === row.master_id) {
        throw invalid(
          "The master key is in DROVER_MASTER_KEY. To rotate it, first restart every server with a new key in DROVER_NEXT_MASTER_KEY.",
        );
      }
      const lacking = await hostsLacking(this.#store.news, masterIdOf(next));
      if (lacking.length > 0) {
        const where = this.#source.kind === "file" ? `a copy of ${this.#source.name}.next` : "DROVER_NEXT_MASTER_KEY";
        throw invalid(`A server on ${lacking.join(" and ")} lacks the next master key. Give each ${where} first.`);
      }
      const rotated = rowOf(next, { ...keys, sealing: [...keys.sealing, newKey()] }, now);
      // If another node was first, its rotation stands for both.
      await this.#store.transaction((tx) => replaceKeyring(tx, row, rotated));
      await this.#latest(this.#store);
      return this.describe();
    });
  }

  /** Any node may have rotated the key. */
  async #latest(reader: Reader): Promise<Ring> {
    // Taken first: a rotation may overtake the query, and the row that it then gives can no longer be unlocked.
    const known = this.#ring.row;
    const row = await keyringIn(reader);
    if (row.sealed !== known.sealed && row.sealed !== this.#ring.row.sealed)
      this.#ring = await unlock(row, this.#source);
    return this.#ring;
  }
}

async function keyringIn(reader: Reader): Promise<KeyringRow> {
  return (await findKeyring(reader)) ?? assert.fail("the keyring is made at the first start");
}

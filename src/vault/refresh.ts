import { setTimeout } from "node:timers/promises";
import type { Fetch } from "../net/fetch.ts";
import { randomText } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import { timestamp } from "../protocol/time.ts";
import type { Credential, RefreshOutcome, RefreshSettings } from "../protocol/vault.ts";
import type { Store, Transaction } from "../store/store.ts";
import { setLease } from "../store/vaults/credentials.ts";
import { announce } from "../store/webhooks/announce.ts";
import { type Exchanged, exchange, type Issued } from "./exchange.ts";
import type { OpenCredential, Safe } from "./safe.ts";

export interface Refreshed {
  /** The credential as it is afterwards, unless it is gone. */
  readonly current: OpenCredential | undefined;
  /** Absent if this node made no request. */
  readonly outcome?: RefreshOutcome;
}

export interface RefresherParts {
  readonly store: Store;
  readonly safe: Safe;
  readonly now: () => number;
}

/** A little early, so that a token does not run out on its way. One with a short life still gets most of it. */
export function isExpiring({ auth, updated_at }: Credential, now: number): boolean {
  if (auth.type !== "mcp_oauth" || auth.expires_at === null) return false;
  const end = Date.parse(auth.expires_at);
  return now >= end - Math.min(limits.refreshAheadMs, Math.max(end - Date.parse(updated_at), 0) / 4);
}

function settingsOf({ credential: { auth } }: OpenCredential): RefreshSettings | null {
  return auth.type === "mcp_oauth" ? auth.refresh : null;
}

/**
 * Spends a refresh token once, however many want a new access token: a server that rotates them takes a second use for
 * theft. Callers on one node share a promise. Nodes take a lease in the credential's row, which outlasts the request
 * and then lapses, so one that dies holds up the others only that long.
 */
export class Refresher implements AsyncDisposable {
  readonly #parts: RefresherParts;
  readonly #running = new Map<string, Promise<Refreshed>>();
  #closed = false;

  constructor(parts: RefresherParts) {
    this.#parts = parts;
  }

  /** Replaces the access token of `stale`, unless that has been done. With `insist`, even just after a failure. */
  refresh(stale: OpenCredential, fetch: Fetch, { insist = false } = {}): Promise<Refreshed> {
    const key = `${insist} ${stale.sealed}`;
    const running = this.#running.get(key) ?? this.#run(stale, fetch, insist).finally(() => this.#running.delete(key));
    this.#running.set(key, running);
    return running;
  }

  /** Waits for the requests under way, as their answers cannot be had again. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running.values());
  }

  async #run(stale: OpenCredential, fetch: Fetch, insist: boolean): Promise<Refreshed> {
    const { store, safe, now } = this.#parts;
    const refresher = randomText(16);
    for (const deadline = now() + limits.refreshWaitMs; ; ) {
      const current = await safe.find(store, stale);
      const settings = current && settingsOf(current);
      if (!settings || current.secrets.value !== stale.secrets.value || now() > deadline || this.#closed)
        return { current };
      const isHeld = current.refresh_after > now();
      if (isHeld && current.refresher) await setTimeout(limits.refreshPollMs);
      else if (isHeld && !insist) return { current };
      else if (await store.transaction((tx) => this.#claim(tx, current, refresher))) {
        const exchanged = await exchange(fetch, settings, current.secrets);
        const settled = await store.transaction((tx) => this.#settle(tx, current, refresher, exchanged));
        return { outcome: exchanged.outcome, current: settled };
      }
    }
  }

  /** Takes the lease, if the row is still as it was seen. */
  async #claim(tx: Transaction, seen: OpenCredential, refresher: string): Promise<boolean> {
    const row = await this.#parts.safe.find(tx, seen);
    if (row?.sealed !== seen.sealed || row.refresher !== seen.refresher || row.refresh_after !== seen.refresh_after)
      return false;
    await setLease(tx, seen, { refresher, refresh_after: this.#parts.now() + limits.refreshLeaseMs });
    return true;
  }

  /** Stores what was issued, even if the lease has lapsed. Tokens that someone has put there meanwhile stay. */
  async #settle(tx: Transaction, before: OpenCredential, refresher: string, { issued, isRevoked }: Exchanged) {
    const { safe, now } = this.#parts;
    const row = await safe.find(tx, before);
    if (!row) return undefined;
    const isSameGrant = row.secrets.refresh_token === before.secrets.refresh_token;
    if (issued && isSameGrant) {
      const secrets = { ...row.secrets, refresh_token: issued.refresh_token ?? row.secrets.refresh_token };
      if (row.secrets.value !== before.secrets.value) await safe.save(tx, row.tenant, row.credential, secrets);
      else
        await safe.save(tx, row.tenant, renewed(row.credential, issued, now()), {
          ...secrets,
          value: issued.access_token,
        });
    }
    if (!issued && isSameGrant)
      await announce(tx, row.tenant, { type: "vault_credential.refresh_failed", id: row.id, vault_id: row.vault_id });
    if (row.refresher === refresher) {
      // Without a pause, each of those who waited would find the old token, and try again.
      const isUnchanged = isSameGrant && (!issued || issued.access_token === before.secrets.value);
      const pauseMs = isRevoked ? limits.revokedPauseMs : limits.refreshPauseMs;
      await setLease(tx, row, { refresher: null, refresh_after: isUnchanged ? now() + pauseMs : 0 });
    }
    return safe.find(tx, row);
  }
}

function renewed(credential: Credential, { expires_in }: Issued, now: number): Credential {
  const { auth } = credential;
  const expires_at = expires_in ? timestamp(now + expires_in * 1000) : null;
  const updated_at = timestamp(now);
  return { ...credential, auth: auth.type === "mcp_oauth" ? { ...auth, expires_at } : auth, updated_at };
}

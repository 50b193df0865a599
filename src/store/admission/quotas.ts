import { ApiError } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { type Holder, limitOf, monthOf, type QuotaName, quotaCodes, type Terms } from "../../protocol/quotas.ts";
import { catchUpOn } from "../audit/catch-up.ts";
import { lockName } from "../locks.ts";
import type { SessionRecord } from "../sessions/sessions.ts";
import type { Reader, Store, Transaction } from "../store.ts";
import { findException, type TermsInForce } from "./terms.ts";
import { usageOf } from "./usage.ts";

/** What a change asks of the quotas. */
export interface Draw {
  /** What its transaction has added by now, which must fit. */
  readonly took?: readonly QuotaName[];
  /** What it is about to use, of which some must be left. */
  readonly needs?: readonly QuotaName[];
  /** How much storage it needs at least, if that is known. */
  readonly bytes?: number;
}

export interface Breach<Name extends QuotaName = QuotaName> {
  readonly name: Name;
  readonly whose: "tenant" | "end_user";
  readonly limit: number;
}

/** A turn stores, and it spends unless it has no model. */
export function neededByTurn({ is_direct }: { readonly is_direct?: true }): QuotaName[] {
  return is_direct ? ["storage_bytes"] : ["storage_bytes", "spend_cents"];
}

/** Holds tenants and end users to their quotas. Where none is set, it asks nothing of the store. */
export class Quotas {
  readonly #store: Store;
  readonly #terms: TermsInForce;

  constructor(store: Store, terms: TermsInForce) {
    this.#store = store;
    this.#terms = terms;
  }

  /** Whether any of these is set for the tenant, or may be for one of its end users. */
  mayBind(tenant: string, names: readonly QuotaName[]): boolean {
    const { quotas, end_user_quotas } = this.#terms.of(tenant);
    return this.#terms.hasExceptions(tenant) || binds(quotas, names) || binds(end_user_quotas, names);
  }

  /** Throws a 429. For what was taken, `reader` is its transaction, and this should be the last that it locks. */
  async require(reader: Reader | Transaction, holder: Holder, draw: Draw): Promise<void> {
    const breach = await this.#breachOf(reader, holder, draw);
    if (breach) throw refusalOf(breach, Date.now());
  }

  /** For the transaction that has just made it. */
  async admitSession(tx: Transaction, session: SessionRecord): Promise<void> {
    if (tx.isRehearsal) return;
    const { sandboxes } = session.settings;
    return this.require(tx, session, {
      took: ["sessions", ...(sandboxes.length > 0 ? (["sandboxes"] as const) : []), "storage_bytes"],
      needs: session.status === "idle" ? [] : neededByTurn(session.settings),
    });
  }

  /** What stops a turn. The job that counts logs may be behind, so this session's own is counted first. */
  async usedUpBy<Name extends QuotaName>(session: SessionRef & Holder, needs: readonly Name[]) {
    if (!(await this.isBound(session, needs))) return undefined;
    await catchUpOn(this.#store, session);
    return (await this.#breachOf(this.#store, session, { needs })) as Breach<Name> | undefined;
  }

  async isBound(holder: Holder, names: readonly QuotaName[]): Promise<boolean> {
    return (await this.#boundsOn(this.#store, holder, names)).length > 0;
  }

  async #boundsOn(reader: Reader, { tenant, end_user }: Holder, names: readonly QuotaName[]) {
    const { quotas, end_user_quotas } = this.#terms.of(tenant);
    const all = [{ end_user: null as string | null, terms: quotas }];
    if (end_user !== null) {
      const exception = this.#terms.hasExceptions(tenant) ? await findException(reader, tenant, end_user) : {};
      all.unshift({ end_user, terms: { ...end_user_quotas, ...exception } });
    }
    return all.filter(({ terms }) => binds(terms, names));
  }

  async #breachOf(reader: Reader | Transaction, holder: Holder, draw: Draw): Promise<Breach | undefined> {
    const { tenant } = holder;
    const { took = [], needs = [], bytes = 0 } = draw;
    const names = [...took, ...needs];
    for (const { end_user, terms } of await this.#boundsOn(reader, holder, names)) {
      // Held until the commit, so the next to ask sees what this one took. Always the end user's before the tenant's.
      if (binds(terms, took) && "locksRows" in reader) await lockName(reader, "quota", tenant, end_user ?? "");
      const used = await usageOf(reader, { tenant, end_user }, Date.now());
      const name = names.find((each) => {
        const left = limitOf(terms[each]) - used[each];
        return left < (each === "storage_bytes" ? bytes : 0) || (left === 0 && needs.includes(each));
      });
      if (name) return { name, whose: end_user === null ? "tenant" : "end_user", limit: limitOf(terms[name]) };
    }
    return undefined;
  }
}

function binds(terms: Terms<QuotaName>, names: readonly QuotaName[]): boolean {
  return names.some((name) => typeof terms[name] === "number");
}

const wording: Record<QuotaName, readonly [unit: string, remedy: string]> = {
  sessions: ["sessions", "Archive or delete one"],
  sandboxes: ["sandboxes", "Detach one, or archive its session"],
  storage_bytes: ["bytes of storage", "Delete sessions, files, memory stores, skills or images"],
  spend_cents: ["cents a month", "Wait for the next month"],
};

export function describeBreach({ name, whose, limit }: Breach): string {
  const [unit, remedy] = wording[name];
  const holder = whose === "tenant" ? "tenant" : "end user";
  return `The ${holder}'s quota of ${limit} ${unit} has no room for this. ${remedy}, or have the quota raised.`;
}

function refusalOf(breach: Breach, now: number): ApiError {
  const { name, whose, limit } = breach;
  return new ApiError(429, describeBreach(breach), {
    code: quotaCodes[name],
    reason: "quota",
    details: { quota_of: whose, limit },
    retryAfterMs: name === "spend_cents" ? monthOf(now, 1) - now : limits.quotaRetryAfterMs,
  });
}

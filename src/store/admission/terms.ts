import type { QuotaName, TenantTerms, Terms } from "../../protocol/quotas.ts";
import type { Reader, Store, Transaction } from "../store.ts";

/** The quotas and rate limits that have been set through the API. Whoever changes a tenant's has locked that tenant. */

const nothingSet: TenantTerms = { quotas: {}, end_user_quotas: {}, rate_limits: {} };

export async function findTenantTerms({ db }: Reader, tenant: string): Promise<TenantTerms> {
  const row = await db.selectFrom("tenant_terms").select("body").where("tenant", "=", tenant).executeTakeFirst();
  return row ? (JSON.parse(row.body) as TenantTerms) : nothingSet;
}

export async function saveTenantTerms({ db }: Transaction, tenant: string, terms: TenantTerms): Promise<void> {
  const body = JSON.stringify(terms);
  await db
    .insertInto("tenant_terms")
    .values({ tenant, body })
    .onConflict((conflict) => conflict.column("tenant").doUpdateSet({ body }))
    .execute();
}

export async function findException({ db }: Reader, tenant: string, end_user: string): Promise<Terms<QuotaName>> {
  const query = db.selectFrom("end_user_quotas").select("body");
  const row = await query.where((each) => each.and({ tenant, end_user })).executeTakeFirst();
  return row ? (JSON.parse(row.body) as Terms<QuotaName>) : {};
}

export async function saveException(
  { db }: Transaction,
  tenant: string,
  end_user: string,
  terms: Terms<QuotaName>,
): Promise<void> {
  const query = db.deleteFrom("end_user_quotas");
  await query.where((row) => row.and({ tenant, end_user })).execute();
  if (Object.keys(terms).length === 0) return;
  const body = JSON.stringify(terms);
  await db.insertInto("end_user_quotas").values({ tenant, end_user, body }).execute();
}

/** Each tenant's terms with the defaults filled in. Every request asks, so they are kept in memory. */
export class TermsInForce {
  readonly defaults: TenantTerms;
  readonly #store: Store;
  #byTenant = new Map<string, TenantTerms>();
  #withExceptions = new Set<string>();
  #latest = Promise.resolve();

  constructor(store: Store, defaults: TenantTerms) {
    this.#store = store;
    this.defaults = defaults;
  }

  of(tenant: string): TenantTerms {
    return this.#byTenant.get(tenant) ?? this.defaults;
  }

  /** The exceptions themselves can be many, and stay in the store. */
  hasExceptions(tenant: string): boolean {
    return this.#withExceptions.has(tenant);
  }

  /** One after another, so that an older reading never replaces a newer. */
  refresh(): Promise<void> {
    const read = () => this.#read();
    return (this.#latest = this.#latest.then(read, read));
  }

  async #read(): Promise<void> {
    const { db } = this.#store;
    const rows = await db.selectFrom("tenant_terms").selectAll().execute();
    const exceptions = db.selectFrom("end_user_quotas").select("tenant");
    const excepting = await db
      .selectFrom("tenants")
      .select("id")
      .where((row) => row.exists(exceptions.whereRef("tenant", "=", row.ref("id"))))
      .execute();
    this.#byTenant = new Map(rows.map(({ tenant, body }) => [tenant, this.#filled(JSON.parse(body) as TenantTerms)]));
    this.#withExceptions = new Set(excepting.map(({ id }) => id));
  }

  #filled(set: TenantTerms): TenantTerms {
    const { quotas, end_user_quotas, rate_limits } = this.defaults;
    return {
      quotas: { ...quotas, ...set.quotas },
      end_user_quotas: { ...end_user_quotas, ...set.end_user_quotas },
      rate_limits: { ...rate_limits, ...set.rate_limits },
    };
  }
}

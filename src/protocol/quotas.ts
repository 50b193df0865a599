import { z } from "zod";

/** What a tenant or an end user may hold and spend. docs/admission.md says what counts. */
export const quotaNames = ["sessions", "sandboxes", "storage_bytes", "spend_cents"] as const;
export type QuotaName = (typeof quotaNames)[number];

/** How much a key may ask. */
export const rateLimitNames = ["requests_per_minute", "open_streams"] as const;
type RateLimitName = (typeof rateLimitNames)[number];

/** The `error_code` of a refusal, and the cause of a turn's end. */
export const quotaCodes = {
  sessions: "session_quota",
  sandboxes: "sandbox_quota",
  storage_bytes: "storage_quota",
  spend_cents: "spend_quota",
} as const;

/** Whose quotas something counts against: the tenant's, and the end user's if it has one. */
export interface Holder {
  readonly tenant: string;
  readonly end_user: string | null;
}

export type Usage = Record<QuotaName, number>;

/** What is not set here is as the default says. */
export type Terms<Name extends string> = Partial<Record<Name, number | "unlimited">>;

/** Null goes back to the default. */
export type TermsPatch<Name extends string> = Partial<Record<Name, number | "unlimited" | null>>;

const amount = (least: number) => {
  const error = `must be a whole number from ${least}, or "unlimited"`;
  return z.union([z.int({ error }).min(least, error), z.literal("unlimited")], { error });
};

export const quotaTerms = z.partialRecord(z.enum(quotaNames), amount(0));
export const rateLimitTerms = z.partialRecord(z.enum(rateLimitNames), amount(1));
const quotaPatch = z.partialRecord(z.enum(quotaNames), amount(0).nullable());
const rateLimitPatch = z.partialRecord(z.enum(rateLimitNames), amount(1).nullable());

export const tenantQuotasUpdate = z.strictObject({
  quotas: quotaPatch.optional(),
  rate_limits: rateLimitPatch.optional(),
});
export const endUserDefaultsUpdate = z.strictObject({ end_user_quotas: quotaPatch });
export const endUserQuotasUpdate = z.strictObject({ quotas: quotaPatch });

export interface TenantTerms {
  readonly quotas: Terms<QuotaName>;
  /** For each of its end users who has no exception. */
  readonly end_user_quotas: Terms<QuotaName>;
  readonly rate_limits: Terms<RateLimitName>;
}

export interface Bound {
  /** Null for none. */
  limit: number | null;
  is_default: boolean;
}

export interface TenantQuotas {
  type: "tenant_quotas";
  tenant: string;
  quotas: Record<QuotaName, Bound & { used: number }>;
  spend_resets_at: string;
  end_user_quotas: Record<QuotaName, Bound>;
  rate_limits: Record<RateLimitName, Bound>;
}

export interface EndUserQuotas {
  type: "end_user_quotas";
  end_user: string;
  quotas: Record<QuotaName, Bound & { used: number }>;
  spend_resets_at: string;
}

export function limitOf(set: number | "unlimited" | undefined): number {
  return typeof set === "number" ? set : Infinity;
}

export function withPatch<Name extends string>(terms: Terms<Name>, patch: TermsPatch<Name> = {}): Terms<Name> {
  const kept = Object.entries({ ...terms, ...patch }).filter(([, value]) => value !== null);
  return Object.fromEntries(kept) as Terms<Name>;
}

/** When the calendar month of this time begins, in UTC, or one that is some months later. */
export function monthOf(at: number, later = 0): number {
  const date = new Date(at);
  return Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + later);
}

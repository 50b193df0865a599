import type { z } from "zod";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import {
  environmentKeyCreate,
  type IssuedKey,
  type Key,
  keyCreate,
  presets,
  type Scope,
  withImplied,
} from "../../protocol/identity.ts";
import { limits } from "../../protocol/limits.ts";
import { limitOf } from "../../protocol/quotas.ts";
import { timestamp } from "../../protocol/time.ts";
import { type Caller, findKey, issueKey, type KeyTerms, listKeys } from "../../store/identity/keys.ts";
import { findTenant } from "../../store/identity/tenants.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { requireAgent, requireLive, requireSelfHosted } from "../lookup.ts";
import { byAgeQuery, flag, pageByAge } from "../query.ts";
import { route, type Services } from "../route.ts";
import { requireAgentInReach, requireScope } from "./reach.ts";
import { revoke } from "./revoke.ts";

/** What the keys of an environment and of an instance can do, the first also through the tokens of its work. */
const powers: Partial<Record<Scope, readonly Scope[]>> = {
  "work:queue": ["agents:read", "environments:read", "sessions:write", "memory:write"],
  "instance:invoke": ["sessions:write"],
};

/** No key issues or revokes one that can do more than itself. */
function requireAsStrong(caller: Caller, scopes: readonly Scope[], deed: string): void {
  for (const scope of scopes.flatMap((each) => powers[each] ?? each)) requireScope(caller, scope, deed);
}

type Issuer = Caller & Pick<Services, "admission"> & { now: number };

function requireRateGiven({ admission, tenant, rateLimits = [] }: Issuer, wanted: number): void {
  const usual = limitOf(admission.terms.of(tenant).rate_limits.requests_per_minute);
  const own = Math.min(...rateLimits.map(({ requests_per_minute }) => requests_per_minute ?? usual));
  if (wanted > own) throw new ApiError(403, `requests_per_minute: cannot be more than this key's own, ${own}.`);
  if (rateLimits.length >= limits.keyRateLimitsMax)
    throw invalid(`requests_per_minute: this key is under ${rateLimits.length} rates already. Issue it from another.`);
}

/** A key that is given no expiry or agents has those of its issuer. Its requests always count as its issuer's too. */
export async function issue(
  tx: Transaction,
  caller: Issuer,
  { name, expires_in_seconds, requests_per_minute }: z.infer<typeof environmentKeyCreate>,
  { scopes, agentIds = caller.agentIds, environmentId }: Pick<KeyTerms, "scopes" | "agentIds" | "environmentId">,
): Promise<IssuedKey> {
  const { tenant, actor, now } = caller;
  requireAsStrong(caller, scopes, "Issuing this key");
  const validUntil = expires_in_seconds ? now + expires_in_seconds * 1000 : caller.validUntil;
  if (caller.validUntil && validUntil && validUntil > caller.validUntil)
    throw new ApiError(403, `expires_in_seconds: cannot outlast this key, at ${timestamp(caller.validUntil)}.`);
  if (requests_per_minute) requireRateGiven(caller, requests_per_minute);
  if ((await findTenant(tx, tenant))?.archived_at) throw invalid(`Tenant ${tenant} is archived.`);
  const rates = { issuersRates: caller.rateLimits, requestsPerMinute: requests_per_minute };
  return issueKey(tx, { tenant, name, issuer: actor, scopes, agentIds, environmentId, validUntil, ...rates }, now);
}

async function requireKey(reader: Reader, tenant: string, id: string): Promise<Key> {
  const key = await findKey(reader, tenant, id);
  if (!key) throw notFound("key", id);
  return key;
}

export const keyRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/keys",
    summary: "Issue a key",
    body: keyCreate,
    shownOnce: "secret",
    async change(call, tx) {
      const { preset, scopes = [], agent_ids } = call.body;
      const agentIds = agent_ids && [...new Set(agent_ids)];
      for (const id of agentIds ?? []) {
        requireAgentInReach(call, id);
        await requireAgent(tx, call.tenant, id);
      }
      return issue(tx, call, call.body, {
        scopes: withImplied([...(preset ? presets[preset] : []), ...scopes]),
        agentIds,
      });
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/environments/:environment/keys",
    summary: "Issue a key for the workers of a self-hosted environment",
    body: environmentKeyCreate,
    shownOnce: "secret",
    async change(call, tx) {
      const { id } = requireLive(await requireSelfHosted(tx, call.tenant, call.params.environment));
      return issue(tx, call, call.body, { scopes: ["work:queue"], environmentId: id });
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/keys",
    summary: "List keys",
    query: byAgeQuery.omit({ include_archived: true }).extend({ include_revoked: flag.default(false) }),
    handle: ({ store, tenant, query }) =>
      pageByAge({ ...query, include_archived: query.include_revoked }, (listing) => listKeys(store, tenant, listing)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/keys/:key_id",
    summary: "Get a key",
    handle: ({ store, tenant, params }) => requireKey(store, tenant, params.key_id),
  }),
  route({
    method: "POST",
    path: "/drover/v1/keys/:key_id/revoke",
    summary: "Revoke a key",
    async change(call, tx) {
      const { id, tenant, operator, scopes } = await requireKey(tx, call.tenant, call.params.key_id);
      if (operator && !call.operator) throw new ApiError(403, "Only the operator may revoke the operator's key.");
      requireAsStrong(call, scopes, "Revoking this key");
      await revoke(tx, call, { tenant, id });
      return requireKey(tx, tenant, id);
    },
  }),
];

import { digestOf } from "../blobs/blobs.ts";
import { ApiError, notFound } from "../protocol/errors.ts";
import { tenantHeader } from "../protocol/headers.ts";
import { type Key, keyScopes } from "../protocol/identity.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { type Caller, findKey, findKeyBySecret, unstoredKeys } from "../store/identity/keys.ts";
import { findTenant } from "../store/identity/tenants.ts";
import { findWorkByToken } from "../store/sandboxes/work.ts";
import type { Store } from "../store/store.ts";
import type { SignInRow } from "../store/tables/identity.ts";
import type { SignIns } from "./console/sign-ins.ts";
import { isOver } from "./work/lease.ts";

/** Says whose key a request carries. What that key may do is decided in access.ts. */
export type Authenticate = (headers: Headers) => Promise<Caller>;

export interface ServerKeys {
  /** From `DROVER_API_KEY`. It takes the place of the key that was made at first start. */
  readonly admin: string | undefined;
  /** Lets the CLI on this machine in, for as long as this process lives. */
  readonly local: string;
}

export function operator(actor: string): Caller {
  return { tenant: defaultTenant, actor, operator: true, scopes: keyScopes };
}

export function createAuthenticator(store: Store, keys: ServerKeys, signIns: SignIns): Authenticate {
  // Looked up by digest, so that the time taken says nothing about a key.
  const known = new Map([[digestOf(keys.local), operator("key_local")]]);
  if (keys.admin) known.set(digestOf(keys.admin), operator("key_admin"));

  async function holderOf(secret: string, now: number): Promise<Caller> {
    const link = await signIns.findLink(secret, now);
    if (link) return { ...(await holderOfSignIn(link, now)), operator: false, scopes: ["sign_in"] };
    const key = await findKeyBySecret(store, secret);
    if (key?.operator && keys.admin) throw unknownKey();
    return key ? callerOf(key, now) : holderOfToken(store, secret, now);
  }

  /** The key is looked up each time, so a sign-in ends with it. */
  async function holderOfSignIn({ tenant, key_id, digest, kind }: SignInRow, now: number): Promise<Caller> {
    const key = await findKey(store, tenant, key_id);
    if (!key && !(key_id in unstoredKeys)) throw unknownKey();
    return { ...(key ? callerOf(key, now) : operator(key_id)), signIn: { digest, kind } };
  }

  async function senderOf(headers: Headers, now: number): Promise<Caller> {
    // A reverse proxy may add an authorization header of its own to the console's requests.
    const signIn = await signIns.findCookie(headers, now);
    if (signIn) return holderOfSignIn(signIn, now);
    const secret = headers.get("x-api-key") || /^Bearer +(.+)$/i.exec(headers.get("authorization") ?? "")?.[1];
    if (!secret) throw new ApiError(401, "Send your Drover key in the x-api-key header, or as a bearer token.");
    return known.get(digestOf(secret)) ?? holderOf(secret, now);
  }

  return async (headers) => {
    const caller = await senderOf(headers, Date.now());
    const tenant = headers.get(tenantHeader) ?? caller.tenant;
    if (!caller.operator || tenant === caller.tenant) return caller;
    if (!(await findTenant(store, tenant))) throw notFound("tenant", tenant);
    return { ...caller, tenant };
  };
}

const unknownKey = () => new ApiError(401, "This is not a key of this Drover server.");

/** Refuses a key that was revoked, or has expired. */
export function callerOf(key: Key, now: number): Caller {
  if (key.revoked_at) throw new ApiError(401, `Key ${key.id} was revoked at ${key.revoked_at}.`);
  const validUntil = key.expires_at ? Date.parse(key.expires_at) : undefined;
  if (validUntil !== undefined && validUntil <= now)
    throw new ApiError(401, `Key ${key.id} expired at ${key.expires_at}.`);
  return {
    tenant: key.tenant,
    actor: key.id,
    operator: key.operator,
    scopes: key.scopes,
    agentIds: key.agent_ids ?? undefined,
    environmentId: key.environment_id ?? undefined,
    validUntil,
    rateLimits: key.rate_limits,
  };
}

/** A token is the environment key that polled its item, narrowed to that item. It goes when that key does. */
async function holderOfToken(store: Store, token: string, now: number): Promise<Caller> {
  const work = await findWorkByToken(store, token);
  const key = work?.key_id ? await findKey(store, work.tenant, work.key_id) : undefined;
  if (!work || !key) throw unknownKey();
  const poller = callerOf(key, now);
  return {
    ...poller,
    scopes: ["work:session"],
    work: { id: work.id, sessionId: work.session_id, isOver: isOver(work, now) },
    validUntil: Math.min(poller.validUntil ?? Infinity, work.lease_ends_at ?? Infinity),
  };
}

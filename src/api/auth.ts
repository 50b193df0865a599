import { digestOf } from "../blobs/blobs.ts";
import { ApiError } from "../protocol/errors.ts";
import { defaultTenant } from "../protocol/ids.ts";
import { type Caller, findCaller } from "../store/keys.ts";
import type { Store } from "../store/store.ts";

export type Authenticate = (headers: Headers) => Promise<Caller>;

export interface ServerKeys {
  /** From `DROVER_API_KEY`. It takes the place of the key that was made at first start. */
  readonly admin: string | undefined;
  /** Lets the CLI on this machine in, for as long as this process lives. */
  readonly local: string;
}

export function createAuthenticator(store: Store, keys: ServerKeys): Authenticate {
  // Looked up by digest, so that the time taken says nothing about a key.
  const known = new Map<string, Caller>([
    [digestOf(keys.local), { tenant: defaultTenant, actor: "key_local", operator: true }],
  ]);
  if (keys.admin) known.set(digestOf(keys.admin), { tenant: defaultTenant, actor: "key_admin", operator: true });

  return async (headers) => {
    const secret = headers.get("x-api-key") || /^Bearer +(.+)$/i.exec(headers.get("authorization") ?? "")?.[1];
    if (!secret) throw new ApiError(401, "Send your Drover key in the x-api-key header, or as a bearer token.");
    const caller = known.get(digestOf(secret)) ?? (keys.admin ? undefined : await findCaller(store, secret));
    if (!caller) throw new ApiError(401, "This is not a key of this Drover server.");
    if ((headers.get("anthropic-workspace-id") ?? caller.tenant) !== caller.tenant) {
      throw new ApiError(403, `anthropic-workspace-id: this key belongs to "${caller.tenant}".`);
    }
    return caller;
  };
}

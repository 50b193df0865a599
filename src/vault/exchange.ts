import { z } from "zod";
import { readBounded } from "../net/bounded.ts";
import type { Fetch } from "../net/fetch.ts";
import { limits } from "../protocol/limits.ts";
import { secret, token } from "../protocol/secret.ts";
import { inForm } from "../protocol/spellings.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import type { RefreshOutcome, RefreshSettings } from "../protocol/vault.ts";
import { type Secrets, valuesOf } from "./auth.ts";
import { shownReply } from "./shown.ts";

// An odd optional field must not cost us the tokens: the refresh token that we sent may already be spent.
const issued = z.object({
  access_token: token,
  refresh_token: secret.optional().catch(undefined),
  expires_in: z.coerce
    .number()
    .positive()
    .max(2 ** 31)
    .optional()
    .catch(undefined),
});

const revocation = z.object({ error: z.literal("invalid_grant") });

export type Issued = z.infer<typeof issued>;

export interface Exchanged {
  readonly outcome: RefreshOutcome;
  readonly issued?: Issued;
  /** The endpoint has said that the refresh token is expired, revoked or spent. */
  readonly isRevoked?: boolean;
}

/** One request for a new access token (RFC 6749, section 6). It follows no redirect, and never rejects. */
export async function exchange(fetch: Fetch, settings: RefreshSettings, secrets: Secrets): Promise<Exchanged> {
  const { token_endpoint, token_endpoint_auth, client_id, scope, resource } = settings;
  const { refresh_token = "", client_secret = "" } = secrets;
  const form = new URLSearchParams({ grant_type: "refresh_token", refresh_token });
  const headers = new Headers({ accept: "application/json", "content-type": "application/x-www-form-urlencoded" });
  const basic = btoa(`${inForm(client_id)}:${inForm(client_secret)}`);
  if (token_endpoint_auth.type === "client_secret_basic") headers.set("authorization", `Basic ${basic}`);
  else form.set("client_id", client_id);
  if (token_endpoint_auth.type === "client_secret_post") form.set("client_secret", client_secret);
  if (scope) form.set("scope", scope);
  if (resource) form.set("resource", resource);

  const signal = timeoutSignal(limits.refreshMs);
  const init = { method: "POST", headers, body: form.toString(), redirect: "manual", signal } as const;
  const response = await fetch(token_endpoint, init).catch(() => undefined);
  if (!response) return { outcome: { status: "connect_error", http_response: null } };
  const body = await readBounded(response, limits.tokenReplyBytesMax).then(String, () => undefined);
  const tokens = response.ok ? read(issued, body) : undefined;
  if (tokens) return { outcome: { status: "succeeded", http_response: null }, issued: tokens };
  return {
    outcome: { status: "failed", http_response: shownReply(response, body, [...valuesOf(secrets), basic]) },
    isRevoked: response.status < 500 && !!read(revocation, body),
  };
}

function read<T>(schema: z.ZodType<T>, body = ""): T | undefined {
  try {
    return schema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

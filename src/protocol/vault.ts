import { z } from "zod";
import { hostPattern } from "./environment.ts";
import * as field from "./fields.ts";
import { limits } from "./limits.ts";
import { secret, token } from "./secret.ts";
import { matchesAny } from "./text.ts";

const displayName = z.string().max(255).regex(/\S/, "must not be blank");

export const vaultCreate = z.strictObject({
  display_name: displayName,
  metadata: field.metadata.optional(),
  drover: z.strictObject({ end_user: field.endUser.nullish() }).optional(),
});

export const vaultUpdate = z.strictObject({
  display_name: displayName.nullish(),
  metadata: field.metadataPatch,
  drover: z.strictObject({ end_user: z.never("cannot change once a vault exists").optional() }).optional(),
});

export interface Vault {
  type: "vault";
  id: string;
  display_name: string;
  metadata: field.Metadata;
  /** A vault with no end user is the whole tenant's. */
  drover: { end_user: string | null };
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

const address = z
  .string()
  .max(2048)
  .refine((text) => {
    const url = URL.parse(text);
    return url && /^https?:$/.test(url.protocol) && !url.username && !url.password && !/[\s\p{Cc}#]/u.test(text);
  }, "must be an http or https URL, with no user, password or fragment");

/** What the shell, the loader, git, or the way to the proxy depends on. Compared in upper case. */
const reservedNames = [
  "PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LANGUAGE LC_* PWD OLDPWD IFS ENV CDPATH GLOBIGNORE PS4 _",
  "BASH BASH_* BASHOPTS BASHPID SHELLOPTS SHLVL UID EUID PPID GROUPS RANDOM SRANDOM SECONDS LINENO FUNCNAME OPTIND",
  "POSIXLY_CORRECT LD_* GCONV_PATH NODE_OPTIONS NODE_PATH PYTHONPATH PYTHONHOME DROVER_* _DROVER_*",
  "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY",
  "SSL_CERT_* *_CA_BUNDLE *_CAINFO *_CAFILE NODE_EXTRA_CA_CERTS PIP_CERT DENO_CERT",
  "GIT_SSL_* GIT_CONFIG* GIT_DIR GIT_WORK_TREE GIT_EXEC_PATH GIT_ASKPASS GIT_TERMINAL_PROMPT",
].flatMap((line) => line.split(" "));

const secretName = z
  .string()
  .regex(/^[A-Za-z_]\w{0,254}$/, "must be 1 to 255 letters, digits or _, and not begin with a digit")
  .refine((name) => !matchesAny(reservedNames, name.toUpperCase()), "is a variable that the sandbox itself needs");

const networking = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("unrestricted") }),
  z.strictObject({
    type: z.literal("limited"),
    allowed_hosts: z.array(hostPattern).max(limits.credentialHostsMax),
  }),
]);

const injectionLocation = z.strictObject({ header: z.boolean().optional(), body: z.boolean().optional() }).optional();
const expiry = field.time.transform(Date.parse).nullish();
const setting = z.string().max(2048);
const withClientSecret = z.enum(["client_secret_basic", "client_secret_post"]);

const authCreate = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("static_bearer"), mcp_server_url: address, token }),
  z.strictObject({
    type: z.literal("mcp_oauth"),
    mcp_server_url: address,
    access_token: token,
    expires_at: expiry,
    refresh: z
      .strictObject({
        token_endpoint: address,
        client_id: setting.min(1),
        refresh_token: secret,
        token_endpoint_auth: z.discriminatedUnion("type", [
          z.strictObject({ type: z.literal("none") }),
          z.strictObject({ type: withClientSecret, client_secret: secret }),
        ]),
        resource: setting.nullish(),
        scope: setting.nullish(),
      })
      .nullish(),
  }),
  z.strictObject({
    type: z.literal("environment_variable"),
    secret_name: secretName,
    secret_value: secret,
    networking,
    injection_location: injectionLocation,
  }),
]);

const fixed = z.never("cannot change once a credential exists").optional();

const authUpdate = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("static_bearer"), mcp_server_url: fixed, token: token.nullish() }),
  z.strictObject({
    type: z.literal("mcp_oauth"),
    mcp_server_url: fixed,
    access_token: token.nullish(),
    expires_at: expiry,
    refresh: z
      .strictObject({
        token_endpoint: fixed,
        client_id: fixed,
        resource: fixed,
        refresh_token: secret.nullish(),
        token_endpoint_auth: z.strictObject({ type: withClientSecret, client_secret: secret.nullish() }).optional(),
        scope: setting.nullish(),
      })
      .nullish(),
  }),
  z.strictObject({
    type: z.literal("environment_variable"),
    secret_name: fixed,
    secret_value: secret.nullish(),
    networking: networking.nullish(),
    injection_location: injectionLocation,
  }),
]);

export const credentialCreate = z.strictObject({
  auth: authCreate,
  display_name: z.string().max(255).nullish(),
  metadata: field.metadata.optional(),
});

export const credentialUpdate = z.strictObject({
  auth: authUpdate.optional(),
  display_name: displayName.nullish(),
  metadata: field.metadataPatch,
});

export type AuthCreate = z.infer<typeof authCreate>;
export type AuthUpdate = z.infer<typeof authUpdate>;

export interface RefreshSettings {
  token_endpoint: string;
  client_id: string;
  token_endpoint_auth: { type: "none" } | { type: "client_secret_basic" } | { type: "client_secret_post" };
  resource: string | null;
  scope: string | null;
}

/** All of a credential's `auth` that is no secret. */
export type Auth =
  | { type: "static_bearer"; mcp_server_url: string }
  | { type: "mcp_oauth"; mcp_server_url: string; expires_at: string | null; refresh: RefreshSettings | null }
  | {
      type: "environment_variable";
      secret_name: string;
      networking: z.infer<typeof networking>;
      injection_location: { header: boolean; body: boolean };
    };

export interface Credential {
  type: "vault_credential";
  id: string;
  vault_id: string;
  display_name: string | null;
  auth: Auth;
  metadata: field.Metadata;
  created_at: string;
  updated_at: string;
  archived_at: string | null;
}

/** What a server answered, without our secrets. */
export interface ShownReply {
  status_code: number;
  content_type: string;
  body: string;
  body_truncated: boolean;
}

export interface RefreshOutcome {
  status: "succeeded" | "failed" | "connect_error" | "no_refresh_token";
  http_response: ShownReply | null;
}

export interface Validation {
  type: "vault_credential_validation";
  credential_id: string;
  vault_id: string;
  status: "valid" | "invalid" | "unknown";
  has_refresh_token: boolean;
  /** The step that failed. */
  mcp_probe: { method: string; http_response: ShownReply | null } | null;
  refresh: RefreshOutcome | null;
  validated_at: string;
}

export interface MasterKey {
  type: "master_key";
  /** A digest, by which a key can be recognised. */
  id: string;
  source: "file" | "variable";
  rotated_at: string | null;
}

import { createHmac } from "node:crypto";
import type { Guarded } from "../net/guarded.ts";
import type { SessionRef } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Settings } from "../protocol/settings.ts";
import { spellingsOf } from "../protocol/spellings.ts";
import type { Store } from "../store/store.ts";
import { activeCredentials } from "../store/vaults/credentials.ts";
import { valuesOf } from "./auth.ts";
import { Keyring } from "./keyring.ts";
import { giveUpIfLost } from "./lost-key.ts";
import { keySourceOf } from "./master-key.ts";
import { bestFor, type Match } from "./match.ts";
import { isExpiring, Refresher } from "./refresh.ts";
import { type OpenCredential, Safe } from "./safe.ts";
import { type SigningKey, signingKeyOf } from "./signing.ts";
import { type Verdict, validate } from "./validate.ts";

/** A session, for which credentials are looked up. They are read anew each time, so a rotation reaches it at once. */
export interface Holder {
  readonly session: SessionRef;
  readonly settings: Pick<Settings, "vault_ids" | "repositories" | "agent" | "owner" | "environment_id">;
}

export interface Bearer {
  readonly credential_id: string;
  readonly token: string;
}

export interface SecretVariable {
  readonly credential_id: string;
  readonly vault_id: string;
  readonly name: string;
  /** What a sandbox holds instead. It outlasts a rotation, and is of no use anywhere else. */
  readonly placeholder: string;
  readonly secret: string;
  /** Null is any host. */
  readonly hosts: string[] | null;
  readonly header: boolean;
  readonly body: boolean;
}

export interface Vaults extends AsyncDisposable {
  /** The token for that very address, or with `below` for the longest one that it lies under. One that has expired is refreshed first. */
  bearerFor(holder: Holder, url: string, match: Match): Promise<Bearer | undefined>;
  /** After a 401: a newer token, if there is one to be had. However many ask at once, one refresh is made. */
  renew(holder: Holder, rejected: Bearer): Promise<Bearer | undefined>;
  variablesOf(holder: Holder): Promise<SecretVariable[]>;
  /** The tokens of its repositories, by their ids. */
  tokensOf(holder: Holder): Promise<Record<string, string>>;
  /** Every secret that the session's calls could have used, to scrub from what they return. */
  secretsOf(holder: Holder): Promise<string[]>;
  /** A key for one use, which stays the same when the master key is rotated. */
  deriveKey(use: string): Buffer;
  readonly signingKey: SigningKey;
  /** These three are for the API and the jobs. */
  readonly safe: Safe;
  readonly keyring: Pick<Keyring, "describe" | "rotate">;
  validate(credential: OpenCredential, url: string): Promise<Verdict>;
}

export interface VaultParts {
  readonly store: Store;
  readonly guarded: Guarded;
  readonly dataFolder: string;
  readonly env: NodeJS.ProcessEnv;
  readonly say: (line: string) => void;
  readonly now?: () => number;
}

export async function openVaults(parts: VaultParts): Promise<Vaults> {
  const { store, guarded, now = Date.now } = parts;
  const source = keySourceOf(parts.env, parts.dataFolder, parts.say);
  await giveUpIfLost(parts, source, now());
  const keyring = await Keyring.open(store, source);
  const safe = new Safe(keyring);
  const refresher = new Refresher({ store, safe, now });
  const placeholderKey = keyring.derive("placeholder");
  /** A secret may be replaced or deleted while a call is using it, and must still be scrubbed from the result. */
  const lent = new WeakMap<SessionRef, readonly string[]>();

  function lend({ session }: Holder, secret: string): string {
    const others = lent.get(session)?.filter((other) => other !== secret) ?? [];
    lent.set(session, [secret, ...others].slice(0, limits.secretsRememberedMax));
    return secret;
  }

  const credentialsOf = ({ session, settings }: Holder) => activeCredentials(store, session.tenant, settings.vault_ids);

  const bearerOf = (holder: Holder, open: OpenCredential | undefined): Bearer | undefined =>
    open && { credential_id: open.id, token: lend(holder, open.secrets.value) };

  async function refreshed({ session, settings }: Holder, stale: OpenCredential) {
    const { agent, environment_id: environment } = settings;
    const fetch = guarded.fetchFor({ tenant: session.tenant, session: session.id, agent: agent.id, environment });
    return (await refresher.refresh(stale, fetch)).current;
  }

  async function tokensOf(holder: Holder): Promise<Record<string, string>> {
    if (holder.settings.repositories.length === 0) return {};
    const tokens = await safe.tokens(store, holder.session);
    for (const token of Object.values(tokens)) lend(holder, token);
    return tokens;
  }

  return {
    async bearerFor(holder, url, match) {
      const stored = bestFor(await credentialsOf(holder), url, match);
      const open = stored && (await safe.open(store, stored));
      return bearerOf(holder, open && isExpiring(open.credential, now()) ? await refreshed(holder, open) : open);
    },

    async renew(holder, rejected) {
      const stored = (await credentialsOf(holder)).find(({ id }) => id === rejected.credential_id);
      const open = stored && (await safe.open(store, stored));
      const current = open?.secrets.value === rejected.token ? await refreshed(holder, open) : open;
      return current?.secrets.value === rejected.token ? undefined : bearerOf(holder, current);
    },

    async variablesOf(holder) {
      const variables = new Map<string, SecretVariable>();
      for (const stored of await credentialsOf(holder)) {
        const { auth, id, vault_id } = stored.credential;
        if (auth.type !== "environment_variable" || variables.has(auth.secret_name)) continue;
        variables.set(auth.secret_name, {
          credential_id: id,
          vault_id,
          name: auth.secret_name,
          // No outsider can guess it, and so plant it in text that an agent will send on.
          placeholder: `drover_placeholder_${createHmac("sha256", placeholderKey).update(id).digest("hex").slice(0, 32)}`,
          secret: lend(holder, (await safe.open(store, stored)).secrets.value),
          hosts: auth.networking.type === "limited" ? auth.networking.allowed_hosts : null,
          ...auth.injection_location,
        });
      }
      return [...variables.values()];
    },

    tokensOf,

    async secretsOf(holder) {
      const secrets = Object.values(await tokensOf(holder));
      for (const stored of await credentialsOf(holder))
        secrets.push(...valuesOf((await safe.open(store, stored)).secrets));
      return [...new Set([...secrets, ...(lent.get(holder.session) ?? [])])].flatMap(spellingsOf);
    },

    deriveKey: (use) => keyring.derive(`use ${use}`),
    signingKey: signingKeyOf(keyring.derive("signing")),
    safe,
    keyring,
    validate: (open, url) => validate(open, url, guarded.fetchFor({ tenant: open.tenant }), refresher),
    [Symbol.asyncDispose]: () => refresher[Symbol.asyncDispose](),
  };
}

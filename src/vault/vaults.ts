import type { Guarded } from "../net/guarded.ts";
import type { Settings } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { Store } from "../store/store.ts";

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

export interface Vaults {
  /** The token for that very address, or with `below` for the longest one that it lies under. One that has expired is refreshed first. */
  bearerFor(holder: Holder, url: string, match: "exact" | "below"): Promise<Bearer | undefined>;
  /** After a 401: a newer token, if there is one to be had. However many ask at once, one refresh is made. */
  renew(holder: Holder, rejected: Bearer): Promise<Bearer | undefined>;
  variablesOf(holder: Holder): Promise<SecretVariable[]>;
  /** The tokens of its repositories, by their ids. */
  tokensOf(holder: Holder): Promise<Record<string, string>>;
  /** Every secret that the session's calls could have used, to scrub from what they return. */
  secretsOf(holder: Holder): Promise<string[]>;
  /** A key for one use, which stays the same when the master key is rotated. */
  deriveKey(use: string): Buffer;
}

export interface VaultParts {
  readonly store: Store;
  readonly guarded: Guarded;
  readonly dataFolder: string;
  readonly env: NodeJS.ProcessEnv;
  readonly say: (line: string) => void;
}

export async function openVaults(_parts: VaultParts): Promise<Vaults> {
  return {
    bearerFor: async () => undefined,
    renew: async () => undefined,
    variablesOf: async () => [],
    tokensOf: async () => ({}),
    secretsOf: async () => [],
    deriveKey() {
      throw new Error("Drover has no master key yet.");
    },
  };
}

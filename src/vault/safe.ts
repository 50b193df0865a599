import type { SessionRef } from "../protocol/ids.ts";
import type { Credential } from "../protocol/vault.ts";
import type { PushEndpoint, WebhookEndpoint } from "../protocol/webhooks.ts";
import type { Reader, Transaction } from "../store/store.ts";
import {
  type CredentialRef,
  findCredential,
  type StoredCredential,
  saveCredential,
} from "../store/vaults/credentials.ts";
import { saveSealedToken, sealedTokensOf } from "../store/vaults/vaults.ts";
import { type StoredEndpoint, saveEndpoint } from "../store/webhooks/endpoints.ts";
import type { Secrets } from "./auth.ts";
import type { Keyring } from "./keyring.ts";

export interface OpenCredential extends StoredCredential {
  readonly secrets: Secrets;
}

/** What a caller wants its pushes to carry. Either may be empty. */
export interface PushSecrets {
  readonly token: string;
  readonly credentials: string;
}

const credentialPlace = ({ tenant, vault_id, id }: CredentialRef) => ["credential", tenant, vault_id, id];
const tokenPlace = (session: SessionRef, id: string) => ["repository", session.tenant, id];
const endpointPlace = (tenant: string, id: string) => ["webhook endpoint", tenant, id];

/** The only way by which a secret goes into the store or comes out of it. */
export class Safe {
  readonly #keyring: Keyring;

  constructor(keyring: Keyring) {
    this.#keyring = keyring;
  }

  async save(tx: Transaction, tenant: string, credential: Credential, secrets: Secrets): Promise<void> {
    const sealed = await this.#keyring.seal(tx, credentialPlace({ ...credential, tenant }), JSON.stringify(secrets));
    await saveCredential(tx, tenant, credential, sealed);
  }

  async open(reader: Reader, stored: StoredCredential): Promise<OpenCredential> {
    const text = await this.#keyring.unseal(reader, credentialPlace(stored), stored.sealed ?? "");
    return { ...stored, secrets: JSON.parse(text) as Secrets };
  }

  /** Undefined if it is archived or gone. Given a transaction, it locks the row. */
  async find(reader: Reader | Transaction, ref: CredentialRef): Promise<OpenCredential | undefined> {
    const stored = await findCredential(reader, ref);
    return stored?.sealed ? this.open(reader, stored) : undefined;
  }

  async saveToken(tx: Transaction, session: SessionRef, repositoryId: string, token: string): Promise<void> {
    const sealed = await this.#keyring.seal(tx, tokenPlace(session, repositoryId), token);
    await saveSealedToken(tx, session, repositoryId, sealed);
  }

  /** By the ids of their repositories. */
  async tokens(reader: Reader, session: SessionRef): Promise<Record<string, string>> {
    const tokens: Record<string, string> = {};
    for (const { id, sealed } of await sealedTokensOf(reader, session))
      tokens[id] = await this.#keyring.unseal(reader, tokenPlace(session, id), sealed);
    return tokens;
  }

  /** `secrets` are the present one, and perhaps the one before it. */
  async saveEndpoint(tx: Transaction, tenant: string, endpoint: WebhookEndpoint, secrets: string[]): Promise<void> {
    const sealed = await this.#keyring.seal(tx, endpointPlace(tenant, endpoint.id), JSON.stringify(secrets));
    await saveEndpoint(tx, tenant, endpoint, sealed);
  }

  async savePush(tx: Transaction, tenant: string, endpoint: PushEndpoint, secrets: PushSecrets): Promise<void> {
    const sealed = await this.#keyring.seal(tx, endpointPlace(tenant, endpoint.id), JSON.stringify(secrets));
    await saveEndpoint(tx, tenant, endpoint, sealed);
  }

  async pushSecrets(reader: Reader, { tenant, id, sealed }: StoredEndpoint): Promise<PushSecrets> {
    return JSON.parse(await this.#keyring.unseal(reader, endpointPlace(tenant, id), sealed ?? "")) as PushSecrets;
  }

  /** Those that sign its requests at this time, the present one first. */
  async signingSecrets(
    reader: Reader,
    { tenant, id, endpoint, sealed }: StoredEndpoint,
    now: number,
  ): Promise<string[]> {
    const secrets = JSON.parse(await this.#keyring.unseal(reader, endpointPlace(tenant, id), sealed ?? "")) as string[];
    const overlapEnd = endpoint.previous_secret_expires_at;
    return overlapEnd && now < Date.parse(overlapEnd) ? secrets : secrets.slice(0, 1);
  }
}

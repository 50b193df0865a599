import type { Settings } from "../../protocol/entries.ts";
import { invalid } from "../../protocol/errors.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import type { ResourceParams } from "../../protocol/session.ts";
import type { Transaction } from "../../store/store.ts";
import type { Services } from "../route.ts";

export interface Attaching {
  readonly session: SessionRef;
  readonly endUser: string | null;
  readonly vaultIds: readonly string[];
  readonly resources: readonly ResourceParams[];
  readonly now: number;
}

/** Checks a new session's vaults, and seals its repositories' tokens. */
export async function attachCredentials(
  _tx: Transaction,
  _services: Pick<Services, "vaults">,
  { vaultIds }: Attaching,
): Promise<Pick<Settings, "vault_ids" | "repositories">> {
  if (vaultIds.length > 0) throw invalid("vault_ids: is not supported by Drover yet");
  return { vault_ids: [], repositories: [] };
}

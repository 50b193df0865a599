import type { Store } from "../store/store.ts";
import { dropKeyring } from "../store/vaults/keyring.ts";
import { type KeySource, masterIdOf } from "./master-key.ts";

/** Lets a server start again without its master key. The variable names that key, so it can never act twice. */
export async function giveUpIfLost(
  { store, env, say }: { store: Store; env: NodeJS.ProcessEnv; say: (line: string) => void },
  source: KeySource,
  now: number,
): Promise<void> {
  const lost = env.DROVER_LOST_MASTER_KEY;
  if (!lost) return;
  const atHand = Object.values(await source.read());
  if (atHand.some((key) => key && masterIdOf(key) === lost)) return;
  const archived = await store.transaction((tx) => dropKeyring(tx, lost, now));
  if (archived !== undefined)
    say(
      `Gave up the master key ${lost}: ${archived} credentials are archived, all repository tokens are deleted, and all webhook endpoints are disabled.`,
    );
}

import { sandboxPolicyOf } from "../config/runtime.ts";
import type { Interceptors } from "../interceptors/interceptors.ts";
import { messageOf } from "../protocol/errors.ts";
import { ReconnectingHand } from "../sandboxes/hand-client.ts";
import { dialLocalHand } from "../sandboxes/local-hand.ts";
import { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { Blocks } from "../store/blocks.ts";
import type { Store } from "../store/store.ts";
import { cloningFirst } from "../tools/sandbox/clone/source.ts";
import { inOpenSandbox } from "../tools/sandbox/opened.ts";
import { sandboxTools } from "../tools/sandbox/source.ts";
import type { Vaults } from "../vault/vaults.ts";
import type { Setting } from "./setting.ts";

interface Parts {
  readonly store: Store;
  readonly blocks: Blocks;
  readonly vaults: Vaults;
  readonly interceptors: Interceptors;
}

/** The server's side of its hands, and the tools that they run. */
export async function openHands(setting: Setting, { store, blocks, vaults, interceptors }: Parts) {
  const { dataFolder, config, env, gate, say } = setting;
  const hand = new ReconnectingHand(() => dialLocalHand(dataFolder, env, config.sandboxes.modules));
  const sandboxes = new Sandboxes({ store, hand, policy: sandboxPolicyOf(config, env), gate, blocks });
  const tools = sandboxTools(hand, sandboxes.policy.egress, { vaults, blocks });
  return {
    sandboxes,
    source: inOpenSandbox(cloningFirst(tools, { sandboxes, interceptors }), sandboxes, gate),
    /** For once the server listens. */
    connect: () => void hand.info().catch((error: unknown) => say(`Sandboxes are unavailable: ${messageOf(error)}.`)),
    [Symbol.asyncDispose]: () => hand.close(),
  };
}

import { handTokenOf } from "../config/hands.ts";
import { sandboxPolicyOf } from "../config/runtime.ts";
import type { Interceptors } from "../interceptors/interceptors.ts";
import { type Credentials, dialPinned, fingerprintOf } from "../net/pinned.ts";
import { messageOf } from "../protocol/errors.ts";
import { ReconnectingHand } from "../sandboxes/hand-client.ts";
import { type Endpoint, Hands } from "../sandboxes/hands/hands.ts";
import type { Reception } from "../sandboxes/hands/reception.ts";
import { dialLocalHand } from "../sandboxes/local-hand.ts";
import { Sandboxes } from "../sandboxes/sandboxes.ts";
import type { Blocks } from "../store/identity/blocks.ts";
import type { Store } from "../store/store.ts";
import { cloningFirst } from "../tools/sandbox/clone/source.ts";
import { inOpenSandbox } from "../tools/sandbox/opened.ts";
import { sandboxTools } from "../tools/sandbox/source.ts";
import { signingKeyOf } from "../vault/signing.ts";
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
  const { dataFolder, config, env, cluster, gate, say, report } = setting;
  await using started = new AsyncDisposableStack();
  const token = handTokenOf(env);
  const lostAfterMs = config.hands.lost_after_seconds * 1000;
  const dialLocal = () => dialLocalHand(dataFolder, env, config.sandboxes.modules);
  const local = cluster ? undefined : started.adopt(new ReconnectingHand(dialLocal), (hand) => hand.close());
  // Only hearing announcements takes the token, so a node that lacks it still uses the hands that have joined others.
  const dialler = token || cluster ? diallerOf(vaults) : undefined;
  const hands = started.use(
    new Hands({ store, local, joining: dialler && { lostAfterMs, dial: dialler.dial }, report }),
  );
  await hands.refresh();
  const isHandless = !!cluster && !token && (await hands.all()).length === 0;

  let opening: Promise<Reception> | undefined;
  async function openReception(identity: { token: string; servers: string }): Promise<Reception> {
    const { Reception } = await import("../sandboxes/hands/reception.ts");
    const drainMs = config.hands.drain_seconds * 1000;
    return new Reception({ ...identity, lostAfterMs, drainMs, sandboxes, say, report });
  }
  const identity = token && dialler && { token, servers: dialler.fingerprint };
  const sandboxes: Sandboxes = new Sandboxes({
    store,
    hands,
    policy: sandboxPolicyOf(config, env),
    waitMs: config.hands.wait_seconds * 1000,
    gate,
    blocks,
    reception: identity ? () => (opening ??= openReception(identity)) : undefined,
  });
  const tools = sandboxTools(hands, sandboxes.policy.egress, { vaults, blocks });
  const running = started.move();
  return {
    sandboxes,
    source: inOpenSandbox(cloningFirst(tools, { sandboxes, interceptors }), sandboxes, gate),
    /** For once the server listens. */
    connect(): void {
      if (isHandless) say("Sandboxes are unavailable: no hand can join, as DROVER_HAND_TOKEN is not set.");
      local?.info().catch((error: unknown) => say(`Sandboxes are unavailable: ${messageOf(error)}.`));
    },
    [Symbol.asyncDispose]: () => running.disposeAsync(),
  };
}

/** Every server dials with the same key, which comes from the keyring. So no hand has it, or can pass for a server. */
function diallerOf(vaults: Vaults) {
  const { privateKey } = signingKeyOf(vaults.deriveKey("dialling hands"));
  let own: Promise<Credentials> | undefined;
  return {
    fingerprint: fingerprintOf(privateKey),
    dial: async (endpoint: Endpoint, signal: AbortSignal) => {
      own ??= import("../net/self-signed.ts").then(({ selfSigned }) => selfSigned(privateKey, "Drover server"));
      return dialPinned(endpoint, await own, signal);
    },
  };
}

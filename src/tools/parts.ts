import type { Interceptors, Scene } from "../interceptors/interceptors.ts";
import type { Guarded, Sender } from "../net/guarded.ts";
import type { SessionInfo } from "../protocol/functions.ts";
import type { TextGate } from "../protocol/text.ts";
import type { TraceContext } from "../protocol/trace-context.ts";
import type { Blocks, Deed } from "../store/identity/blocks.ts";
import type { Store } from "../store/store.ts";
import type { Holder, Vaults } from "../vault/vaults.ts";
import type { Context, Sources } from "./source.ts";

/** What the gateway works with. */
export interface GatewayParts {
  readonly sources: Sources;
  readonly interceptors: Interceptors;
  readonly blocks: Blocks;
  readonly store: Store;
  readonly vaults: Pick<Vaults, "secretsOf">;
  readonly guarded: Pick<Guarded, "fetchFor">;
  readonly gate: TextGate;
  /** What a call tells another server of the trace that it is part of. */
  readonly traceOf?: (context: Situated, callId: string) => TraceContext | undefined;
  now(): number;
}

/** One session, as each of those parts wants it described. */

export type Situated = Pick<Context, "session" | "state">;

export function sceneOf({ session, state, signal }: Context): Scene {
  return { session, settings: state.settings, marks: state.exposure.marks, signal };
}

export function deedOf({ session, state: { settings, tree } }: Situated, tool?: string): Deed {
  const agents = { agent: tree.settings.agent.id, member: settings.agent.id };
  return { tenant: session.tenant, session: session.id, ...agents, key: settings.owner.key_id, tool };
}

export function senderOf({ session, state: { settings } }: Situated): Sender {
  return {
    tenant: session.tenant,
    session: session.id,
    agent: settings.agent.id,
    environment: settings.environment_id,
  };
}

/** For the program's own code, which gets copies. */
export function infoOf({ session, state: { settings, exposure } }: Situated): SessionInfo {
  return {
    id: session.id,
    tenant: session.tenant,
    agentId: settings.agent.id,
    keyId: settings.owner.key_id,
    endUser: settings.owner.end_user,
    purpose: settings.purpose ?? null,
    metadata: { ...settings.metadata },
    marks: [...exposure.marks],
  };
}

export function holderOf({ session, state }: Situated): Holder {
  return { session, settings: state.settings };
}

import type { Store } from "../store/store.ts";
import type { GatewayParts } from "../tools/parts.ts";
import type { Setting } from "./setting.ts";

export interface Tracing extends AsyncDisposable, Pick<GatewayParts, "traceOf"> {}

/** It is stopped after the last brain and before the store, so that it has seen every entry. */
export async function startTracing(_setting: Setting, _store: Store, _node: string): Promise<Tracing> {
  return { async [Symbol.asyncDispose]() {} };
}

import { droverVersion } from "../host/version.ts";
import { OperatorError } from "../protocol/errors.ts";
import type { Store } from "../store/store.ts";
import { traceSettingsOf } from "../telemetry/traces/settings.ts";
import type { GatewayParts } from "../tools/parts.ts";
import type { Setting } from "./setting.ts";

export interface Tracing extends AsyncDisposable, Pick<GatewayParts, "traceOf"> {}

/** A server that exports nothing hands its caller's context on, so that a trace does not break here. */
const passingOn: Tracing = {
  traceOf: ({ state }) => state.tree.turns[state.thread]?.turn?.caller,
  async [Symbol.asyncDispose]() {},
};

/** It is stopped after the last brain and before the store, so that it has seen every entry. */
export async function startTracing({ env, gate, say, report }: Setting, store: Store, node: string): Promise<Tracing> {
  try {
    const settings = traceSettingsOf(env);
    if (!settings) return passingOn;
    const { Traces } = await import("../telemetry/traces/traces.ts");
    return new Traces({ settings, store, gate, node, version: droverVersion(), report });
  } catch (error) {
    // The variables are often set for every program of a machine, so one that Drover cannot follow must not stop it.
    if (!(error instanceof OperatorError)) throw error;
    say(`No traces are exported: ${error.message}`, { level: "warn" });
    return passingOn;
  }
}

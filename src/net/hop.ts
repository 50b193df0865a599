import type { Dispatcher } from "undici";
import type { Target } from "./destination.ts";

/** One request of the guarded client, filled in as it goes. */
export interface Hop extends Target {
  readonly method: string;
  /** From `sent` on, the host may have acted on it. */
  stage: "checking" | "dialling" | "sent";
  /** Of the two bodies. */
  bytes: number;
  failure?: string;
}

/** Keeps a hop up to date with what happens on its connection. */
export function metered(hop: Hop): Dispatcher.DispatcherComposeInterceptor {
  return (dispatch) => (options, handler) =>
    dispatch(options, {
      onRequestStart(controller, context) {
        hop.stage = "sent";
        handler.onRequestStart?.(controller, context);
      },
      onBodySent(chunk) {
        hop.bytes += chunk.length;
        handler.onBodySent?.(chunk);
      },
      onResponseData(controller, chunk) {
        hop.bytes += chunk.length;
        handler.onResponseData?.(controller, chunk);
      },
      onResponseStarted: handler.onResponseStarted?.bind(handler),
      onResponseStart: handler.onResponseStart?.bind(handler),
      onResponseEnd: handler.onResponseEnd?.bind(handler),
      onResponseError: handler.onResponseError?.bind(handler),
    });
}

import { limits } from "../protocol/limits.ts";
import { ModelFailure } from "./errors.ts";
import type { Traffic } from "./traffic.ts";

/** One request, for as long as it is under way. */
export interface Watch extends Disposable {
  /** Its reply is coming. */
  heard(): void;
}

/**
 * A turn keeps its slot while it waits for a model, which may think for minutes. But requests to endpoints that have
 * fallen silent for everybody get only a share of the slots. The others fail, and wait for their retry with no slot.
 */
export class Stalls {
  readonly #max: number;
  /** The requests that wait on, each with its endpoint. */
  readonly #stalled = new Map<Watch, Traffic>();
  readonly #heardAt = new WeakMap<Traffic, number>();

  constructor(slots: number) {
    this.#max = Math.ceil(slots * limits.stalledSlotsShare);
  }

  /** Why a new request should not even begin. One that the breaker lets through as its probe does. */
  refusalOf(endpoint: Traffic): ModelFailure | undefined {
    const isRefused = this.#isFull() && endpoint.isOpen(Date.now()) && [...this.#stalled.values()].includes(endpoint);
    return isRefused ? silence() : undefined;
  }

  watch(endpoint: Traffic, giveUp: (failure: ModelFailure) => void): Watch {
    const look = setInterval(() => {
      if (performance.now() - (this.#heardAt.get(endpoint) ?? -Infinity) < limits.modelStallMs) return;
      clearInterval(look);
      if (this.#isFull()) giveUp(silence());
      else this.#stalled.set(watch, endpoint);
    }, limits.modelStallMs);
    const end = () => {
      clearInterval(look);
      this.#stalled.delete(watch);
    };
    const watch: Watch = {
      heard: () => {
        this.#heardAt.set(endpoint, performance.now());
        end();
      },
      [Symbol.dispose]: end,
    };
    return watch;
  }

  #isFull(): boolean {
    return this.#stalled.size >= this.#max;
  }
}

function silence(): ModelFailure {
  const message = `The model was silent to all requests for ${limits.modelStallMs} ms, and too many wait for it already.`;
  return new ModelFailure("unavailable", message);
}

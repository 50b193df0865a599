import PQueue from "p-queue";
import type { SandboxStatus } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import { findSandbox } from "../../store/sandboxes.ts";
import { HandLost } from "../connection.ts";
import type { Sandboxes } from "../sandboxes.ts";

/** Takes the sandboxes off hands that are draining. It falls to the server that hears a hand's announcements. */
export class Evacuations {
  readonly #sandboxes: Sandboxes;
  readonly #report: (error: unknown) => void;
  readonly #byHand = new Map<string, { isUnderWay: boolean; isClear: boolean }>();

  constructor(sandboxes: Sandboxes, report: (error: unknown) => void) {
    this.#sandboxes = sandboxes;
    this.#report = report;
  }

  /** Begins another pass if need be. Returns whether the last one left nothing that could still go. */
  follow(id: string, isDraining: boolean): boolean {
    if (!isDraining) {
      this.#byHand.delete(id);
      return false;
    }
    const progress = this.#byHand.get(id) ?? { isUnderWay: false, isClear: false };
    this.#byHand.set(id, progress);
    if (!progress.isUnderWay) {
      progress.isUnderWay = true;
      void this.#pass(id)
        .catch((error: unknown) => this.#failed(error))
        .then((isClear) => Object.assign(progress, { isUnderWay: false, isClear }));
    }
    return progress.isClear;
  }

  async #pass(id: string): Promise<boolean> {
    const hand = await this.#sandboxes.hands.find(id);
    const { sandboxes = [] } = (await hand?.client.request({ method: "list" })) ?? {};
    const takeOff = (status: SandboxStatus) => () =>
      this.#takeOff(status).catch((error: unknown) => this.#failed(error));
    const queue = new PQueue({ concurrency: limits.evacuationsAtOnce });
    return (await queue.addAll(sandboxes.map(takeOff))).every(Boolean);
  }

  /** Returns whether there is no more to do for it. What has no record here is the reaper's, or a build's. */
  async #takeOff(status: SandboxStatus): Promise<boolean> {
    const record = await findSandbox(this.#sandboxes.store, status);
    if (record?.placement !== status.placement) return status.unused_ms !== null;
    return status.unused_ms !== null && (await this.#sandboxes.evict(record, 0)) !== "used";
  }

  #failed(error: unknown): false {
    if (!(error instanceof HandLost)) this.#report(error);
    return false;
  }
}

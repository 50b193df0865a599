import PQueue from "p-queue";
import type { SandboxStatus } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import { findSandbox } from "../../store/sandboxes/sandboxes.ts";
import { HandLost } from "../connection.ts";
import type { Release, Sandboxes } from "../sandboxes.ts";

/** Takes the sandboxes off hands that are draining. It falls to the server that hears a hand's announcements. */
export class Evacuations {
  readonly #sandboxes: Sandboxes;
  readonly #report: Report;
  readonly #byHand = new Map<string, { isUnderWay: boolean; staying: number }>();

  constructor(sandboxes: Sandboxes, report: Report) {
    this.#sandboxes = sandboxes;
    this.#report = report;
  }

  /** Begins another pass if need be. Returns how many sandboxes the last one found unable to leave. */
  follow(id: string, isDraining: boolean): number {
    if (!isDraining) {
      this.#byHand.delete(id);
      return 0;
    }
    const progress = this.#byHand.get(id) ?? { isUnderWay: false, staying: 0 };
    this.#byHand.set(id, progress);
    if (!progress.isUnderWay) {
      progress.isUnderWay = true;
      void this.#pass(id)
        .catch((error: unknown) => this.#failed(error))
        .then((staying = 0) => Object.assign(progress, { isUnderWay: false, staying }));
    }
    return progress.staying;
  }

  async #pass(id: string): Promise<number> {
    const hand = await this.#sandboxes.hands.find(id);
    const { sandboxes = [] } = (await hand?.client.request({ method: "list" })) ?? {};
    const idle = sandboxes.filter(({ unused_ms }) => unused_ms !== null);
    const tasks = idle.map((status) => () => this.#takeOff(status).catch((error: unknown) => this.#failed(error)));
    const outcomes = await new PQueue({ concurrency: limits.evacuationsAtOnce }).addAll(tasks);
    return outcomes.filter((outcome) => outcome === "staying").length;
  }

  /** One that is not on record for this hand is a build's, or else the reaper's to remove. */
  async #takeOff(status: SandboxStatus): Promise<Release> {
    const { store, builds } = this.#sandboxes;
    const record = await findSandbox(store, status);
    if (record?.placement === status.placement) return this.#sandboxes.evict(record, 0);
    return (await builds.isRunning(status)) ? "used" : "staying";
  }

  #failed(error: unknown): undefined {
    if (!(error instanceof HandLost)) this.#report(error);
  }
}

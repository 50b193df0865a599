import type { Segment } from "../../blobs/trees/segment.ts";
import { ApiError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { Store } from "../store.ts";
import { loosen, removeSegment, saveSegment } from "./trees.ts";

/** The segments that are written for something from outside. If that is refused, they go at once. */
export class Intake {
  readonly store: Store;
  readonly tenant: string;
  readonly #saved: { tenant: string; segment: string; previous: string | null }[] = [];
  #renewedAt = Date.now();

  constructor(store: Store, tenant: string) {
    this.store = store;
    this.tenant = tenant;
  }

  async save(segment: Segment | undefined): Promise<void> {
    if (!segment) return;
    this.#saved.push({ tenant: this.tenant, segment: segment.digest, previous: segment.previous });
    await saveSegment(this.store, this.tenant, segment);
    // The end of an earlier run has nothing to hold it until all are in.
    if (Date.now() - this.#renewedAt < limits.segmentGraceMs / 4) return;
    this.requireKept();
    this.#renewedAt = Date.now();
    await this.store.transaction((tx) => loosen(tx, this.#saved, this.#renewedAt + limits.segmentGraceMs));
  }

  /** For the transaction that holds them. */
  requireKept(): void {
    if (Date.now() - this.#renewedAt > limits.segmentGraceMs * 0.9)
      throw new ApiError(503, "Storing the files took too long. Try again.");
  }

  /** Nothing else knows these segments, so nothing else can have come to hold them. */
  async discard(): Promise<void> {
    for (const { segment: digest, previous } of this.#saved.splice(0).toReversed())
      await removeSegment(this.store, this.tenant, { digest, previous }, Date.now() + limits.segmentGraceMs);
  }
}

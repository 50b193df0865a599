import { limits } from "../../protocol/limits.ts";
import { clip } from "../../protocol/text.ts";
import type { VolumeLoan } from "../../protocol/volumes.ts";

export interface Showing {
  readonly rclone: string;
  readonly loan: VolumeLoan;
  /** For this volume alone. It counts against the sandbox's disk, and lasts as long as the sandbox's files. */
  readonly folder: string;
}

/** A volume as a folder of the host, for as long as one guest runs. */
export interface ShownVolume {
  readonly source: string;
  readonly isAlive: boolean;
  /** Whether `store` reads what the guest could change under it. */
  readonly needsStillness: boolean;
  /** Whether something that was written has not reached the bucket, as far as the last `store` saw. */
  readonly isBehind: boolean;
  /** Brings what has been written to the bucket, within `volumeStoreMs`. Returns what the model should know. */
  store(): Promise<string[]>;
  /** Whatever waits on it fails at once. */
  close(): Promise<void>;
}

export function listed(paths: readonly string[]): string {
  const shown = paths.slice(0, limits.volumePathsShown).map((path) => JSON.stringify(clip(path, 100)));
  return [...shown, ...(paths.length > shown.length ? [`${paths.length - shown.length} more`] : [])].join(", ");
}

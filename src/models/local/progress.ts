import { localLimits } from "./limits.ts";

export interface Progress {
  update(bytesDone: number): void;
  stop(): void;
}

/** A bar on a terminal, and a plain line now and then on any other stream. */
export async function showProgress(
  stream: NodeJS.WritableStream,
  bytesDone: number,
  bytesTotal: number,
): Promise<Progress> {
  const { SingleBar } = await import("cli-progress");
  const bar = new SingleBar({
    stream,
    format: "[{bar}] {percentage}% | {value} of {total} MB | {eta_formatted} left",
    barsize: 30,
    etaBuffer: 200,
    noTTYOutput: true,
    notTTYSchedule: localLimits.progressLineMs,
    // Leave the terminal's modes alone: a killed process could not put them back.
    linewrap: true,
  });
  bar.start(megabytes(bytesTotal), megabytes(bytesDone));
  return { update: (bytes) => bar.update(megabytes(bytes)), stop: () => bar.stop() };
}

export function megabytes(bytes: number): number {
  return Math.ceil(bytes / 1e6);
}

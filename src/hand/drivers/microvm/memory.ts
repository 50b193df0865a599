import type { Readable } from "node:stream";

const announcement = "Out of memory: Killed process";

/**
 * Returns a function that says whether the guest's kernel has killed a process since it was last called. The kernel prints that
 * before the process has gone, so it is known by the time that a command ends, and no call pays for asking.
 */
export function watchForKills(console: Readable): () => boolean {
  let tail = "";
  let killed = false;
  console.on("data", (chunk: Buffer) => {
    const text = tail + chunk.toString("latin1");
    killed ||= text.includes(announcement);
    tail = text.slice(1 - announcement.length);
  });
  return () => {
    const answer = killed;
    killed = false;
    return answer;
  };
}

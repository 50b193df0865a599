import { closeSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getCACertificates } from "node:tls";

/** What a hand inherits from its machine. */

const closeOnExec = 0o2000000;

/** A descriptor that a shell left open passes through the server and the hand, and would reach every guest. */
export function closeInheritedDescriptors(): void {
  // Node reads this file on another thread, through a descriptor that looks inherited. Asking waits until it is done.
  if (process.env.NODE_EXTRA_CA_CERTS) getCACertificates("extra");
  for (const fd of readdirSync("/proc/self/fd").map(Number)) {
    const info = `/proc/self/fdinfo/${fd}`;
    const flags = fd > 2 && existsSync(info) && /^flags:\s+(\d+)/m.exec(readFileSync(info, "utf8"))?.[1];
    if (flags && (Number.parseInt(flags, 8) & closeOnExec) === 0) closeSync(fd);
  }
}

/**
 * Nothing syncs a sandbox's files, so any of them may be torn if the machine stopped under a hand. This notes that a hand
 * is at work, until the result is disposed of, and first calls `distrust` if that is what happened to the last.
 */
export async function markAtWork(folder: string, distrust: () => Promise<void>): Promise<Disposable> {
  const file = join(folder, ".boot");
  const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8");
  const last = existsSync(file) ? readFileSync(file, "utf8") : undefined;
  if (last !== undefined && last !== boot) await distrust();
  if (last !== boot) writeFileSync(file, boot, { flush: true });
  return { [Symbol.dispose]: () => rmSync(file, { force: true }) };
}

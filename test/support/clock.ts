import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { droverBin } from "./processes.ts";
import type { ServerProcess } from "./server-process.ts";

/** A server's wall clock, which runs on from wherever it is put, also over restarts. Its timers do not notice. */
export class Clock {
  readonly #server: ServerProcess;

  /** Before the server starts. */
  constructor(server: ServerProcess) {
    this.#server = server;
    server.command = [process.execPath, "--import", join(import.meta.dirname, "moved-clock.ts"), droverBin];
    writeFileSync(join(server.home, "clock"), "0");
  }

  async set(time: string): Promise<void> {
    const { home, processes } = this.#server;
    const aheadMs = Date.parse(time) - Date.now();
    writeFileSync(join(home, "clock"), `${aheadMs}`);
    for (const { child } of processes) child.kill("SIGUSR2");
    for (const { printed } of processes) await printed(new RegExp(`clock ${aheadMs} set`));
  }
}

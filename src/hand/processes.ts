import { messageOf } from "../protocol/errors.ts";
import type { SandboxStatus } from "../protocol/hand.ts";
import { limits } from "../protocol/limits.ts";
import type { Cell, Driver, Guest } from "./drivers/driver.ts";
import type { Enclosure, Warden } from "./quotas/warden.ts";
import { runScript } from "./tools/script.ts";

/** Exits with 0 if a process lives that is not the supervisor, this script or its parents, or a bridge of ours. */
const anyBackground = `
  declare -A own=([1]=1)
  for ((pid = BASHPID; pid > 1; )); do own[$pid]=1; read -rd "" stat </proc/$pid/stat; set -- \${stat##*) }; pid=$2; done
  for folder in /proc/[0-9]*; do
    words=(); mapfile -d "" words <$folder/cmdline
    [[ ! \${own[\${folder##*/}]} && \${words[*]} && \${words[*]} != *socat*/run/drover/* ]] && exit 0
  done 2>/dev/null
  exit 1`;

/** A guest in its enclosure, from its start to its end. */
export class Processes {
  readonly guest: Guest;
  readonly enclosure: Enclosure;
  /** Null while frozen. */
  #awakeSince: number | null = performance.now();
  #awakeMs = 0;

  private constructor(guest: Guest, enclosure: Enclosure) {
    this.guest = guest;
    this.enclosure = enclosure;
  }

  static async start(driver: Driver, warden: Warden, cell: Cell): Promise<Processes> {
    let guest: Guest | undefined;
    try {
      guest = await driver.start(warden.admit(cell));
      return new Processes(guest, await warden.enclose(guest, cell, driver.isolation));
    } catch (error) {
      await guest?.stop();
      const hint = "The operator can run `drover doctor` to find the cause.";
      throw new Error(`No sandbox could be started, so nothing was run: ${messageOf(error)}. ${hint}`, {
        cause: error,
      });
    }
  }

  get isFrozen(): boolean {
    return this.#awakeSince === null;
  }

  get usage(): SandboxStatus["usage"] {
    const awakeMs = this.#awakeMs + (this.#awakeSince === null ? 0 : performance.now() - this.#awakeSince);
    return { awake_seconds: awakeMs / 1000, cpu_seconds: this.enclosure.cpuSeconds() };
  }

  async freeze(): Promise<void> {
    if (this.#awakeSince === null || !this.guest.alive) return;
    this.#awakeMs += performance.now() - this.#awakeSince;
    this.#awakeSince = null;
    await this.enclosure.freeze();
  }

  async thaw(): Promise<void> {
    if (this.#awakeSince !== null || !this.guest.alive) return;
    this.#awakeSince = performance.now();
    await this.enclosure.thaw();
    await this.guest.thawed?.();
  }

  /** Whether a command has left something running. If the guest cannot say, it has. */
  async hasBackground(): Promise<boolean> {
    if (this.enclosure.isStill()) return false;
    await this.thaw();
    const context = { guest: async () => this.guest, signal: new AbortController().signal };
    return (await runScript(context, anyBackground, { timeoutMs: limits.sandboxStartMs })).end !== 1;
  }

  async stop(): Promise<void> {
    await this.guest.stop();
    await this.enclosure.close();
  }
}

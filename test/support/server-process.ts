import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { lastingPort } from "../../scripts/cluster/launch.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { type ClusterEnv, newClusterEnv, onCluster } from "./cluster.ts";
import { cleanEnv, droverBin, isAlive, launch, scratchFolder, until } from "./processes.ts";
import { type Stored, StoredInCluster, StoredInFolder } from "./stored.ts";

export const apiKey = "test-admin-key";

export interface ServerSetup {
  env?: Record<string, string | undefined>;
  config?: object;
}

/** A real `drover serve`, on a data folder of its own. */
export class ServerProcess {
  readonly home = scratchFolder();
  data = join(this.home, "data");
  command = [process.execPath, droverBin];
  url = "";
  setup: ServerSetup;
  running: ReturnType<typeof launch> | undefined;
  /** All that it has printed, over its restarts. */
  #printed = "";
  #port: number | undefined;
  #cluster: ClusterEnv | undefined;

  constructor(setup: ServerSetup = {}) {
    this.setup = setup;
  }

  get output(): string {
    return this.#printed + (this.running?.seen.output ?? "");
  }

  get stored(): Stored {
    return this.#cluster ? new StoredInCluster(this.#cluster) : new StoredInFolder(this.data);
  }

  get handPid(): number {
    return Number(readFileSync(join(this.data, "hand", "hand.pid"), "utf8"));
  }

  /** A restart takes the same port. */
  async start(): Promise<this> {
    this.#port ??= await lastingPort();
    writeFileSync(join(this.home, "drover.yaml"), stringify(this.setup.config ?? {}));
    if (onCluster) this.#cluster ??= await newClusterEnv();
    const env = cleanEnv(this.home, { DROVER_API_KEY: apiKey, ...this.#cluster, ...this.setup.env });
    const [program, ...args] = [...this.command, "serve", "--port", `${this.#port}`, "--data", this.data];
    this.running = launch(program, args, { cwd: this.home, env });
    [, this.url] = await this.running.printed(/listening on (\S+)/);
    return this;
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null | undefined> {
    this.running?.child.kill(signal);
    const ended = await this.running?.ended;
    this.#printed += ended?.output ?? "";
    this.running = undefined;
    return ended?.code;
  }

  async restart(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  async killHand(): Promise<void> {
    const pid = existsSync(join(this.data, "hand", "hand.pid")) ? this.handPid : undefined;
    if (!pid || !isAlive(pid)) return;
    process.kill(pid, "SIGKILL");
    await until(() => !isAlive(pid));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
    await this.killHand().catch(() => {});
    await removeTree(this.home);
  }
}

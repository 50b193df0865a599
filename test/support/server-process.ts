import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { type Launched, lastingPort } from "../../scripts/cluster/launch.ts";
import { Node } from "../../scripts/cluster/nodes.ts";
import { removeTree } from "../../src/hand/cell.ts";
import { type ClusterEnv, newClusterEnv, onCluster } from "./cluster.ts";
import { droverWith, type Lowered } from "./lowered.ts";
import { cleanEnv, droverBin, isAlive, launch, scratchFolder, until } from "./processes.ts";
import { type Stored, StoredInCluster, StoredInFolder } from "./stored.ts";

export const apiKey = "test-admin-key";

export interface ServerSetup {
  env?: Record<string, string | undefined>;
  config?: object;
  lowered?: Lowered;
}

/**
 * A real `drover serve`, on a data folder of its own. Where tests run `onCluster` it serves only the API, before a second
 * that runs the brains, and stops and starts with it. A hand joins them, in the folder that a local one would have.
 */
export class ServerProcess {
  readonly home = scratchFolder();
  data = join(this.home, "data");
  command = [process.execPath, droverBin];
  url = "";
  setup: ServerSetup;
  /** The one with the API comes first. */
  processes: Launched[] = [];
  /** All that it has printed, over its restarts. */
  #printed = "";
  #port: number | undefined;
  #cluster: ClusterEnv | undefined;
  #hand: Node | undefined;

  constructor(setup: ServerSetup = {}) {
    this.setup = setup;
  }

  get running(): Launched | undefined {
    return this.processes[0];
  }

  get output(): string {
    return this.#printed + this.processes.map(({ seen }) => seen.output).join("") + (this.#hand?.output ?? "");
  }

  get stored(): Stored {
    return this.#cluster ? new StoredInCluster(this.#cluster) : new StoredInFolder(this.data);
  }

  get handPid(): number {
    return Number(readFileSync(join(this.data, "hand", "hand.pid"), "utf8"));
  }

  /** A restart takes the same port. */
  async start(): Promise<this> {
    if (this.setup.lowered && this.command.at(-1) === droverBin)
      this.command = this.command.with(-1, droverWith(this.setup.lowered)[1]);
    this.#port ??= await lastingPort();
    writeFileSync(join(this.home, "drover.yaml"), stringify(this.setup.config ?? {}));
    if (onCluster) this.#cluster ??= await newClusterEnv(this.home);
    const api = this.#serve("--port", `${this.#port}`, "--data", this.data, ...(onCluster ? ["--role", "api"] : []));
    const brain = onCluster ? [this.#serveBrain(`http://127.0.0.1:${this.#port}`)] : [];
    this.processes = [api, ...brain];
    [, this.url] = await api.printed(/listening on (\S+)/);
    if (this.#cluster) await Promise.all([brain[0]?.printed(/listening on/), this.#hand ?? this.#join(this.#cluster)]);
    return this;
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null | undefined> {
    for (const { child } of this.processes) child.kill(signal);
    const ends = await Promise.all(this.processes.map(({ ended }) => ended));
    this.#printed += ends.map(({ output }) => output).join("");
    this.processes = [];
    return ends[0]?.code;
  }

  async restart(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  /** A server starts its local hand again. A joined one is started again here, as its service manager would. */
  async killHand(): Promise<void> {
    const pid = existsSync(join(this.data, "hand", "hand.pid")) ? this.handPid : undefined;
    if (!pid || !isAlive(pid)) return;
    process.kill(pid, "SIGKILL");
    await until(() => !isAlive(pid));
    await this.#hand?.stop();
    if (this.running) await this.#hand?.start();
    else this.#hand = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // A node of a cluster would wait for its turns to end, and for someone to take them.
    await this.stop(onCluster ? "SIGKILL" : "SIGTERM");
    await this.killHand().catch(() => {});
    await this.#hand?.stop("SIGKILL");
    await removeTree(this.home);
  }

  #serve(...flags: string[]): Launched {
    // The cluster's come last, as its blobs need the same AWS keys that a test may set for a model.
    const env = cleanEnv(this.home, { DROVER_API_KEY: apiKey, ...this.setup.env, ...this.#cluster });
    const [program = "", ...args] = [...this.command, "serve", ...flags];
    return launch(program, args, { cwd: this.home, env });
  }

  /** It has no address of its own to name in a handoff. */
  #serveBrain(public_url: string): Launched {
    writeFileSync(join(this.home, "brain.yaml"), stringify({ public_url, ...this.setup.config }));
    return this.#serve("--port", "0", "--data", `${this.data}-brain`, "--role", "brain", "--config", "brain.yaml");
  }

  async #join({ DROVER_HAND_TOKEN }: ClusterEnv): Promise<void> {
    this.#hand = new Node({
      name: "hand",
      data: join(this.data, "hand"),
      port: await lastingPort(),
      command: this.setup.lowered ? droverWith(this.setup.lowered) : [process.execPath, droverBin],
      args: ["hand", "--join", this.url],
      env: cleanEnv(this.home, { ...this.setup.env, DROVER_HAND_TOKEN }),
      ready: /joined as/,
    });
    await this.#hand.start();
  }
}

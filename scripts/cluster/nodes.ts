import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cacheDir, findProgram } from "../../src/host/programs.ts";
import { type Launched, lastingPort, launchPart } from "./launch.ts";

type Env = Record<string, string | undefined>;
type Command = readonly [program: string, ...args: string[]];

const drover: Command = [process.execPath, join(import.meta.dirname, "..", "..", "bin", "drover.js")];

/** One `drover serve` or `drover hand`. It keeps its folder and its port when it is started again. */
export class Node {
  readonly name: string;
  readonly data: string;
  readonly port: number;
  args: string[];
  env: Env;
  running: Launched | undefined;
  readonly #command: Command;
  readonly #ready: RegExp;
  #printed = "";

  constructor(given: {
    name: string;
    data: string;
    port: number;
    command: Command;
    args: string[];
    env: Env;
    ready: RegExp;
  }) {
    ({ name: this.name, data: this.data, port: this.port, args: this.args, env: this.env } = given);
    this.#command = given.command;
    this.#ready = given.ready;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  /** All that it has printed, over its restarts. */
  get output(): string {
    return this.#printed + (this.running?.seen.output ?? "");
  }

  async start(): Promise<this> {
    const command = [...this.#command, ...this.args, "--port", `${this.port}`, "--data", this.data];
    this.running = launchPart(command, { cwd: dirname(this.data), env: this.env });
    await this.running.printed(this.#ready);
    return this;
  }

  /** SIGSTOP freezes it, and SIGCONT thaws it. */
  signal(signal: NodeJS.Signals): void {
    this.running?.child.kill(signal);
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null | undefined> {
    this.signal(signal);
    this.signal("SIGCONT");
    const ended = await this.running?.ended;
    this.#printed = this.output;
    this.running = undefined;
    return ended?.code;
  }
}

export interface NodesSetup {
  readonly folder: string;
  /** At least `DROVER_DATABASE_URL` and `DROVER_BLOB_URL`. Only servers get these. */
  readonly env: Env;
  readonly config?: object;
  /** What runs a server, in place of `drover`. */
  readonly serverCommand?: Command;
}

/** The servers and hands of one cluster, on loopback. They inherit none of this process's variables. */
export class Nodes implements AsyncDisposable {
  readonly servers: Node[] = [];
  readonly hands: Node[] = [];
  /** The servers' variables. */
  readonly env: Env & { DROVER_API_KEY: string; DROVER_HAND_TOKEN: string };
  readonly #setup: NodesSetup;
  readonly #machine: Env;

  constructor(setup: NodesSetup) {
    this.#setup = setup;
    const sandbox = findProgram("bwrap", process.env);
    const PATH = [dirname(process.execPath), "/usr/bin", "/bin", ...(sandbox ? [dirname(sandbox)] : [])].join(":");
    this.#machine = {
      PATH,
      HOME: setup.folder,
      XDG_CACHE_HOME: dirname(cacheDir(process.env)),
      NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
    };
    const secret = () => randomBytes(32).toString("base64");
    const secrets = {
      DROVER_API_KEY: randomBytes(16).toString("hex"),
      DROVER_MASTER_KEY: secret(),
      DROVER_HAND_TOKEN: secret(),
    };
    this.env = { ...this.#machine, ...secrets, ...setup.env };
    mkdirSync(setup.folder, { recursive: true });
    writeFileSync(join(setup.folder, "drover.yaml"), JSON.stringify(setup.config ?? {}));
  }

  async addServer(args: string[] = [], { port, env }: { port?: number; env?: Env } = {}): Promise<Node> {
    const given = { args: ["serve", ...args], env: { ...this.env, ...env }, ready: /listening on/ };
    return this.#add(this.servers, "server", given, port ?? (await lastingPort()));
  }

  /** It may join through any of the servers that there are now. */
  async addHand(args: string[] = [], { port }: { port?: number } = {}): Promise<Node> {
    const joins = this.servers.flatMap((server) => (server.args.includes("brain") ? [] : ["--join", server.url]));
    const env = { ...this.#machine, DROVER_HAND_TOKEN: this.env.DROVER_HAND_TOKEN };
    return this.#add(
      this.hands,
      "hand",
      { args: ["hand", ...joins, ...args], env, ready: /joined as/ },
      port ?? (await lastingPort()),
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const nodes of [this.servers, this.hands]) await Promise.all(nodes.map((node) => node.stop()));
  }

  #add(
    nodes: Node[],
    kind: "server" | "hand",
    given: { args: string[]; env: Env; ready: RegExp },
    port: number,
  ): Promise<Node> {
    const { folder, serverCommand = drover } = this.#setup;
    const command = kind === "server" ? serverCommand : drover;
    const name = `${kind}-${nodes.length + 1}`;
    const node = new Node({ ...given, name, data: join(folder, name), port, command });
    nodes.push(node);
    return node.start();
  }
}

/** `drover`: the server, inside a program. Every export is a promise to that program, so there are few. */

import { resolve } from "node:path";
import { DroverClient } from "./client/index.ts";
import type { ConfigInput } from "./config/schema.ts";
import { printable } from "./host/escape.ts";
import { type Role, roles } from "./protocol/cluster.ts";
import type { FunctionTool, InputOf, InputSchema } from "./protocol/functions.ts";
import type { Harness } from "./protocol/harness.ts";

export type { FunctionCall, FunctionTool, SessionInfo } from "./protocol/functions.ts";
export type { Harness, HarnessCall, HarnessContext, HarnessItem, HarnessView, Move } from "./protocol/harness.ts";

export interface DroverOptions {
  /** The folder that holds all that is stored. It is made if need be. */
  readonly data: string;
  /** Without it, a free one. */
  readonly port?: number;
  /** Without it, 127.0.0.1. */
  readonly host?: string;
  /** For a node of a cluster, as `drover serve --role`. Without it, both. */
  readonly role?: Role;
  /** What `drover.yaml` would hold, or the path of such a file. */
  readonly config?: ConfigInput | string;
  /** Where providers' keys and `DROVER_` variables are read, in place of `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly tools?: readonly FunctionTool[];
  readonly harnesses?: readonly Harness[];
  /** Receives what an operator should read. Without it, that goes to stderr. */
  readonly log?: (line: string) => void;
}

export interface Drover extends AsyncDisposable {
  /** The `baseURL` for the official SDK. */
  readonly url: string;
  /** Its `apiKey`: an operator's key, which works until the server closes. */
  readonly key: string;
  readonly client: DroverClient;
  /** A link that signs one browser in to the console, as the operator. */
  consoleLink(): Promise<string>;
  /** Stops all that was started. A turn that is under way goes on at the next start. */
  close(): Promise<void>;
}

const nodeVersionMin = 24;

/** Starts a server in this process. Sessions that were under way in its data folder go on at once. */
export async function createDrover(options: DroverOptions): Promise<Drover> {
  const { data, port = 0, host = "127.0.0.1", config: given = {}, env: variables, log, ...rest } = options;
  const { role, tools, harnesses, ...unknown } = rest;
  if (Number.parseInt(process.versions.node, 10) < nodeVersionMin)
    throw new Error(`createDrover needs Node ${nodeVersionMin} or newer, and this is ${process.version}.`);
  for (const name of Object.keys(unknown)) throw new TypeError(`createDrover has no option named ${name}.`);
  if (role !== undefined && !roles.includes(role)) throw new TypeError(`createDrover's role is ${roles.join(" or ")}.`);
  if (!data) throw new TypeError("createDrover needs data: the folder to keep sessions in.");

  // Loaded only now, so that a program pays nothing for importing this.
  const [{ loadConfig }, { startServer }] = await Promise.all([import("./config/load.ts"), import("./server.ts")]);
  const dataFolder = resolve(data);
  const env = { ...(variables ?? process.env) };
  const { config } = await loadConfig(given, dataFolder, env);
  // A fault may quote what a tool or a provider has sent.
  const say = (line: string) => (log ? log(line) : console.error(printable(line)));
  const server = await startServer({ host, port, role, dataFolder, config, env, say, embedded: { tools, harnesses } });

  const { url, key } = server.address;
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= Promise.resolve(server[Symbol.asyncDispose]()));
  return {
    url,
    key,
    client: new DroverClient({ url, key }),
    consoleLink: () => server.consoleLink(),
    close,
    [Symbol.asyncDispose]: close,
  };
}

/** Gives `run` the type of what its schema accepts. */
export function defineTool<const Schema extends InputSchema>(
  tool: FunctionTool<InputOf<Schema>> & { readonly input: Schema },
): FunctionTool<InputOf<Schema>> {
  return tool;
}

/** Gives a harness's functions the types of its state and its entries. */
export function defineHarness<State = undefined, Entry = never>(harness: Harness<State, Entry>): Harness<State, Entry> {
  return harness;
}

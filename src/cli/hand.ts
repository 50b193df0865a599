import { createSocket } from "node:dgram";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { totalmem } from "node:os";
import { extname, join, resolve } from "node:path";
import { handTokenOf } from "../config/hands.ts";
import { Identity } from "../hand/joining/identity.ts";
import type { Terms } from "../hand/joining/membership.ts";
import { dataFolderOf } from "../host/data-folder.ts";
import { tryLock } from "../host/lock.ts";
import { findProgram } from "../host/programs.ts";
import { droverVersion } from "../host/version.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { handCommand, handEnvOf } from "../sandboxes/local-hand.ts";
import { withOutput } from "./output.ts";
import type { OutputOptions } from "./output-options.ts";
import { installSandbox } from "./setup.ts";

export interface HandOptions extends OutputOptions {
  readonly join?: string[];
  readonly host?: string;
  readonly port: number;
  readonly advertise?: string;
  readonly label?: Record<string, string>;
  readonly capacity?: number;
  readonly module?: string[];
  readonly data?: string;
}

/** What this command leaves, as JSON, to the process that takes its place. */
export interface Orders extends OutputOptions {
  readonly terms: Terms;
  /** The process of `bin/drover.js`, if that had to start a newer Node. */
  readonly launcher?: number;
}

// The same suffix as this file, so that it works from the source and from the build.
const handProcess = join(import.meta.dirname, `hand-process${extname(import.meta.filename)}`);

/**
 * Checks and prepares, and then becomes the hand under the same process id. So the hand has none of this command's code
 * in its memory, none of the operator's variables but the token, and under root a mount namespace of its own.
 */
export function hand(options: HandOptions): Promise<number> {
  return withOutput(options, async ({ say }) => {
    const { env } = process;
    if (process.platform !== "linux" || !process.execve) throw new OperatorError("A hand needs Linux.");
    const token = handTokenOf(env);
    if (!token) throw new OperatorError("Set DROVER_HAND_TOKEN to what it is on the servers.");
    const terms = await termsOf(options, env);
    const folder = options.data ? resolve(options.data) : `${dataFolderOf(undefined, env)}-hand`;
    await prepareFolder(folder);
    await installSandbox(env, say);

    const launcher = env.DROVER_LAUNCHER === `${process.ppid}` ? process.ppid : undefined;
    const orders: Orders = { terms, logFormat: options.logFormat, launcher };
    const modules = (options.module ?? []).map((path) => resolve(path));
    const [name, ...args] = handCommand([handProcess, "--orders", JSON.stringify(orders)], folder, env, modules);
    const program = name === process.execPath ? name : findProgram(name, env);
    if (!program) throw new OperatorError(`Under root a hand needs ${name}, which is part of util-linux.`);
    const handEnv = { ...handEnvOf(env), DROVER_HAND_TOKEN: token };
    process.chdir(folder);
    return process.execve(program, [program, ...args], handEnv);
  });
}

async function termsOf(options: HandOptions, env: NodeJS.ProcessEnv): Promise<Terms> {
  const urls = options.join ?? (env.DROVER_URL ? [env.DROVER_URL] : []);
  if (urls.length === 0) throw new OperatorError("Name a server with --join, or in DROVER_URL.");
  if (!urls.every((url) => /^https?:\/\/[^?#@]+$/.test(url) && URL.canParse(url)))
    throw new OperatorError("A server's address must look like http://10.0.0.5:7474, with no user or query.");
  const told = options.advertise ? new URL(`tls://${options.advertise}`) : undefined;
  const isEverywhere = options.host === "0.0.0.0" || options.host === "::";
  const host = options.host ?? (await addressTowards(urls));
  const advertised = told
    ? { host: bare(told.hostname), port: Number(told.port) }
    : { host: isEverywhere ? await addressTowards(urls) : host };
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const capacity =
    options.capacity ?? Math.min(Math.ceil(memory / limits.handBytesPerSandbox), limits.sandboxesLiveMax);
  return {
    urls,
    host,
    port: options.port,
    advertised,
    labels: options.label ?? {},
    capacity,
    version: droverVersion(),
  };
}

const bare = (hostname: string) => hostname.replace(/^\[|\]$/g, "");

/** This machine's own address on the way to a server. Connecting a datagram socket sends nothing. */
async function addressTowards(urls: readonly string[]): Promise<string> {
  let failure: unknown;
  for (const url of urls) {
    try {
      const { address, family } = await lookup(bare(new URL(url).hostname));
      await using socket = createSocket(family === 6 ? "udp6" : "udp4");
      socket.connect(9, address);
      await once(socket, "connect");
      return socket.address().address;
    } catch (error) {
      failure = error;
    }
  }
  throw new OperatorError(`There is no way from this machine to ${urls.join(" or ")}: ${messageOf(failure)}.`);
}

async function prepareFolder(folder: string): Promise<void> {
  if (existsSync(join(folder, "drover.lock")))
    throw new OperatorError(`${folder} is a server's data folder. Give the hand another with --data.`);
  let lock: Disposable | undefined;
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    accessSync(folder, constants.W_OK);
    lock = tryLock(join(folder, "hand.lock"));
    // Here, so that the library that makes a certificate is gone with this command.
    if (lock) await Identity.open(folder);
  } catch (error) {
    throw new OperatorError(`Cannot use the folder ${folder}: ${messageOf(error)}.`);
  } finally {
    lock?.[Symbol.dispose]();
  }
  if (!lock)
    throw new OperatorError(
      `Another hand is already using ${folder}: stop it (its id is in hand.pid there), or choose another --data.`,
    );
}

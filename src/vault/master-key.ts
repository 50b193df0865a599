import { createHmac, randomBytes } from "node:crypto";
import { link, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { syncFolder } from "../blobs/durable.ts";
import { isDiskFull, messageOf, OperatorError, unless } from "../protocol/errors.ts";
import { randomText } from "../protocol/ids.ts";
import { keyBytes } from "./cipher.ts";

/**
 * Where the master key is kept. A rotation has the next key safely there before the database names it, and gives up
 * the old one only afterwards. So wherever it stops, one of the two opens the keyring.
 */
export interface KeySource {
  readonly kind: "file" | "variable";
  /** The variable or the path, for messages. */
  readonly name: string;
  read(): Promise<{ current: Buffer | undefined; next: Buffer | undefined }>;
  /** The key for a database that has none yet. */
  first(): Promise<Buffer>;
  /** The key to rotate to. */
  next(): Promise<Buffer | undefined>;
  /** The database now names the next key. */
  promote(): Promise<void>;
}

export function masterIdOf(key: Buffer): string {
  return `mk_${createHmac("sha256", key).update("drover master key id").digest("hex").slice(0, 16)}`;
}

export function keySourceOf(env: NodeJS.ProcessEnv, dataFolder: string, say: (line: string) => void): KeySource {
  const { DROVER_MASTER_KEY: current, DROVER_NEXT_MASTER_KEY: next, DROVER_MASTER_KEY_FILE: file } = env;
  if (current && file) throw new OperatorError("Set DROVER_MASTER_KEY or DROVER_MASTER_KEY_FILE, and not both.");
  if (next && !current) throw new OperatorError("DROVER_NEXT_MASTER_KEY needs DROVER_MASTER_KEY, the present key.");
  if (!current) return inFile(file ? resolve(file) : join(dataFolder, "master.key"), say);
  const keys = {
    current: parseKey(current, "DROVER_MASTER_KEY"),
    next: next ? parseKey(next, "DROVER_NEXT_MASTER_KEY") : undefined,
  };
  return {
    kind: "variable",
    name: "DROVER_MASTER_KEY",
    read: async () => keys,
    first: async () => keys.current,
    next: async () => keys.next,
    promote: async () =>
      say("The master key is now DROVER_NEXT_MASTER_KEY. Move it to DROVER_MASTER_KEY, and drop the old one."),
  };
}

function parseKey(text: string, name: string): Buffer {
  const key = Buffer.from(text, "base64");
  if (key.length === keyBytes && /^[\w+/-]+=?$/.test(text.trim())) return key;
  throw new OperatorError(`${name} must hold ${keyBytes} bytes in base64, as \`openssl rand -base64 32\` prints.`);
}

function inFile(path: string, say: (line: string) => void): KeySource {
  const nextPath = `${path}.next`;
  const explained = <T>(work: Promise<T>) =>
    work.catch((error: unknown) => {
      if (error instanceof OperatorError || isDiskFull(error)) throw error;
      throw new OperatorError(`Cannot use the master key file ${path}: ${messageOf(error)}.`, { cause: error });
    });

  async function read(file: string): Promise<Buffer> {
    if ((await stat(file)).mode & 0o007) say(`Any user of this machine may read ${file}. Run: chmod 600 ${file}`);
    return parseKey(await readFile(file, "utf8"), file);
  }
  const find = (file: string) => read(file).catch(unless("ENOENT"));

  /** Written aside and then linked, so that the file is whole or absent, and no key is ever overwritten. */
  async function make(file: string): Promise<Buffer> {
    const draft = `${file}.${randomText(8)}.draft`;
    try {
      await writeFile(draft, `${randomBytes(keyBytes).toString("base64")}\n`, { mode: 0o600, flag: "wx", flush: true });
      await link(draft, file).catch(unless("EEXIST"));
    } finally {
      await rm(draft, { force: true });
    }
    await syncFolder(dirname(file));
    return read(file);
  }
  const ensure = (file: string) => explained(find(file).then((key) => key ?? make(file)));

  return {
    kind: "file",
    name: path,
    // In this order, a key that is being promoted is found under one name or the other.
    read: async () => ({ next: await explained(find(nextPath)), current: await explained(find(path)) }),
    first: () => ensure(path),
    next: () => ensure(nextPath),
    promote: () => explained(rename(nextPath, path).then(() => syncFolder(dirname(path)), unless("ENOENT"))),
  };
}

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { limits } from "../../../protocol/limits.ts";
import { startBridge } from "../bridge.ts";
import { fileServerFilter, hostArchitecture } from "../bubblewrap/seccomp.ts";
import type { SystemCall } from "../bubblewrap/system-calls.ts";
import type { Cell, Guest } from "../driver.ts";
import { listenIn, socketsIn } from "../sockets.ts";
import { killGuest, type Spawning, spawnGuest } from "../spawn.ts";
import { Channel } from "./channel.ts";
import { type Dialect, initFiles } from "./init.ts";
import { channelFolders, channelSocket } from "./layout.ts";
import { Line } from "./line.ts";
import { Marks } from "./marks.ts";
import { Output } from "./output.ts";
import { Switchboard } from "./switchboard.ts";

/** How to start a kernel that runs `bash initPath boot` with the jail's `machinePath` as its root. */
export interface Launch {
  readonly command: JailCommand;
  readonly dialect: Dialect;
  /** System calls that the jail answers with "not supported". */
  readonly unsupported?: readonly SystemCall[];
  /** More files for `handPath`. */
  readonly files?: Readonly<Record<string, string>>;
}

export interface Launched {
  readonly guest: Guest;
  readonly init: Line;
  /** What the kernel prints from now on. */
  readonly console: Readable;
}

export interface JailCommand extends Pick<Spawning, "keepsUser"> {
  readonly line: readonly [string, ...string[]];
}

export function spawnJail({ line, keepsUser }: JailCommand, more: Omit<Spawning, "keepsUser"> = {}) {
  const child = spawnGuest(line, { ...more, keepsUser });
  let said = "";
  const hear = (words: Buffer | string) => (said = (said + words.toString()).slice(-limits.errorCharsMax));
  for (const stream of [child.stdout, child.stderr]) stream.on("data", hear);
  child.on("error", (error) => hear(error.message));
  return {
    pid: child.pid,
    console: child.stdout,
    kill: () => killGuest(child),
    /** Resolves to the last of what it printed. */
    ended: new Promise<string>((resolve) => child.on("close", () => resolve(said.trim()))),
  };
}

/** Does ahead of time what would slow a first call: starting the bridge, and making an emulator translate the shell's builtins. */
const warmUp = `${startBridge} f() { local -; set +eux; }; trap f EXIT ERR; alias a=f; f
  eval "$(shopt -p extglob; declare -px; declare -f; printf 'cd -- %q' "$PWD")"; . /dev/null; exit 0`;

/** A guest that neither started nor ended. */
export class Stalled extends Error {}

/** Resolves once the guest has run a first command, so that the caller's finds it warm. */
export async function launch(cell: Cell, { command, dialect, files, unsupported = [] }: Launch): Promise<Launched> {
  const folders = channelFolders(cell);
  const marks = new Marks();
  rmSync(folders.root, { recursive: true, force: true });
  for (const folder of Object.values(folders)) mkdirSync(folder);
  const contents = { ...files, ...initFiles(cell, marks, dialect) };
  for (const [name, content] of Object.entries(contents)) writeFileSync(join(folders.hand, name), content);
  const filter = join(folders.root, "seccomp");
  writeFileSync(filter, fileServerFilter(hostArchitecture(), { asRoot: cell.image !== undefined, unsupported }));

  const { promise: ended, resolve: end } = Promise.withResolvers<void>();
  const switchboard = new Switchboard();
  const jail = await listenIn(folders.hand, channelSocket, switchboard.accept, ended)
    .then(() => spawnJail(command, { entrances: cell.entrances, files: [filter] }))
    .catch((error: unknown) => {
      end();
      throw error;
    });
  const over = new AbortController();
  const stop = () => {
    over.abort();
    jail.kill();
    return ended;
  };
  const endGuest = () => void stop();
  void jail.ended.then(endGuest).then(end);

  const connect = async () => {
    const line = async (name: string) => new Line(await switchboard.expect(name), endGuest);
    const output = async (name: string) => new Output(await switchboard.expect(name), marks, endGuest);
    const [init, supervisor] = await Promise.all([line("init"), line("supervisor")]);
    const openSlot = async (id: number) => {
      init.tell(`slot ${id}`);
      const [stdout, stderr] = await Promise.all([output(`${id}.out`), output(`${id}.err`)]);
      return { id, stdout, stderr };
    };
    const channel = new Channel({ scripts: folders.scripts, supervisor, openSlot, over: over.signal });
    // A second slot serves the next command while the first one's pipes are still closing.
    await Promise.all([channel.addSlot(), channel.addSlot()]);
    const status = await channel.run({ script: warmUp, stdout() {}, stderr() {}, signal: over.signal });
    return status === 0 ? { init, channel } : undefined;
  };
  let hasStalled = false;
  const deadline = setTimeout(() => {
    hasStalled = true;
    endGuest();
  }, limits.guestBootMs);
  const connected = await Promise.race([connect(), ended])
    .finally(() => clearTimeout(deadline))
    .catch((error: unknown) => stop().then(() => Promise.reject(error)));
  if (!connected || !jail.pid) {
    await stop();
    const said = await jail.ended;
    if (hasStalled) throw new Stalled(`the guest did not start in time${said && `, and last said: ${said}`}`);
    throw new Error(said || "the guest could run no command");
  }

  const guest: Guest = {
    pid: jail.pid,
    run: (next) => connected.channel.run(next),
    listen: socketsIn(folders.sockets, ended),
    get alive() {
      return !over.signal.aborted;
    },
    stop,
  };
  return { guest, init: connected.init, console: jail.console };
}

import assert from "node:assert";
import { spawn } from "node:child_process";
import { chmodSync, chownSync, lstatSync, mkdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Mount } from "../../../protocol/hand.ts";
import { limits } from "../../../protocol/limits.ts";
import { clip } from "../../../protocol/text.ts";
import { type Driver, guestPaths, type Sandbox } from "../driver.ts";
import { Channel } from "./channel.ts";
import { confine, guestEtc, type Host, imagePaths } from "./confinement.ts";
import { HostTree } from "./host-tree.ts";
import { PipeStock } from "./pipe-stock.ts";
import { listenForGuest } from "./proxy-socket.ts";
import { supervisor } from "./supervisor.ts";

/**
 * Started by root, a sandbox's user would be root on the host, whatever it is called inside. So root starts them as
 * this id, which Debian reserves and gives to no account.
 */
const unprivilegedId = 65533;

interface Launcher extends Host {
  readonly bubblewrap: string;
  readonly pipes: PipeStock;
  readonly user: { uid: number; gid: number } | undefined;
}

/** Linux namespaces through bubblewrap. Quick and small, but it shares the host's kernel. */
export function bubblewrapDriver(
  options: Pick<Launcher, "bubblewrap" | "secretFolders"> & { scratch: string },
): Driver {
  const user = process.getuid?.() === 0 ? { uid: unprivilegedId, gid: unprivilegedId } : undefined;
  const host: Launcher = {
    ...options,
    user,
    pipes: new PipeStock(options.scratch),
    image: imagePaths.flatMap(inspect),
  };
  return { start: (folder, mounts) => start(host, folder, mounts) };
}

function inspect(path: string): Host["image"] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  const linksTo = stats.isSymbolicLink() ? readlinkSync(path) : "";
  // A link that leads out of the image would dangle, so its target is bound in its place.
  return [/^(\.\.\/|\/)?usr\//.test(linksTo) ? { path, linksTo } : { path }];
}

function prepare({ user }: Launcher, folder: string, mounts: readonly Mount[]): string {
  for (const name of [...Object.keys(guestPaths), ...mounts.map(({ path }) => path)]) {
    mkdirSync(join(folder, name), { recursive: true });
    // After `chmod -R 644 .` no sandbox could start there, not even to undo it.
    chmodSync(join(folder, name), 0o755);
    if (user) chownSync(join(folder, name), user.uid, user.gid);
  }
  const channel = join(folder, "channel");
  rmSync(channel, { recursive: true, force: true });
  mkdirSync(channel);
  for (const [name, content] of Object.entries(guestEtc)) writeFileSync(join(channel, name), content);
  return channel;
}

async function start(host: Launcher, folder: string, mounts: readonly Mount[]): Promise<Sandbox> {
  const channelFolder = prepare(host, folder, mounts);
  const child = spawn(host.bubblewrap, [...confine(host, folder, mounts), ...supervisor], {
    cwd: "/",
    env: {},
    ...host.user,
  });

  let alive = true;
  let complaint = "";
  const kill = () => void child.kill("SIGKILL");
  const channel = new Channel(channelFolder, host.pipes, {
    send: (line) => void child.stdin.write(`${line}\n`),
    kill,
    get alive() {
      return alive;
    },
  });
  child.stdin.on("error", kill);
  child.stderr.on("data", (chunk: Buffer) => (complaint = clip(complaint + chunk.toString(), limits.errorCharsMax)));
  child.on("error", (error) => (complaint = error.message));
  const ended = new Promise<void>((resolve) =>
    child.on("close", () => {
      alive = false;
      channel.close();
      resolve();
    }),
  );

  const deadline = setTimeout(kill, limits.sandboxStartMs);
  const ready = new Promise((resolve) => child.stdout.once("data", resolve));
  try {
    await Promise.all([Promise.race([ready, ended]), channel.addSlot()]);
    if (!alive) throw new Error(complaint.trim() || "bubblewrap did not start in time");
  } catch (error) {
    kill();
    throw error;
  } finally {
    clearTimeout(deadline);
  }

  const trees = new Map(mounts.map(({ path }) => [path, new HostTree(join(folder, path), host.user)]));
  const treeOf = (mount: string) => trees.get(mount) ?? assert.fail(`${mount} is not mounted`);
  let listening: Promise<void> | undefined;
  return {
    run: (command) => channel.run(command),
    openProxy: (accept) => (listening ??= listenForGuest(channelFolder, accept, ended)),
    putFiles: async (mount, files) => treeOf(mount).put(files),
    changes: async (mount, known, bytesMax) => treeOf(mount).changes(known, bytesMax),
    get alive() {
      return alive;
    },
    stop() {
      alive = false;
      kill();
      return ended;
    },
  };
}

import { spawn } from "node:child_process";
import { chownSync, lstatSync, mkdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import { clip } from "../../../protocol/text.ts";
import { type Driver, guestPaths, type Sandbox } from "../driver.ts";
import { Channel } from "./channel.ts";
import { confine, guestEtc, type Host, imagePaths, unprivilegedId } from "./confinement.ts";
import { supervisor } from "./supervisor.ts";

/** Linux namespaces through bubblewrap. Quick and small, but it shares the host's kernel. */
export function bubblewrapDriver(options: Pick<Host, "bubblewrap" | "secretFolders">): Driver {
  const host: Host = { ...options, isRoot: process.getuid?.() === 0, image: imagePaths.flatMap(inspect) };
  return { start: (folder) => start(host, folder) };
}

function inspect(path: string): Host["image"] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  const linksTo = stats.isSymbolicLink() ? readlinkSync(path) : "";
  // A link that leads out of the image would dangle, so its target is bound in its place.
  return [/^(\.\.\/|\/)?usr\//.test(linksTo) ? { path, linksTo } : { path }];
}

function prepare(host: Host, folder: string): string {
  for (const name of Object.keys(guestPaths)) {
    mkdirSync(join(folder, name), { recursive: true });
    if (host.isRoot) chownSync(join(folder, name), unprivilegedId, unprivilegedId);
  }
  const channel = join(folder, "channel");
  rmSync(channel, { recursive: true, force: true });
  mkdirSync(channel);
  for (const [name, content] of Object.entries(guestEtc)) writeFileSync(join(channel, name), content);
  return channel;
}

async function start(host: Host, folder: string): Promise<Sandbox> {
  const channelFolder = prepare(host, folder);
  const [program, ...args] = confine(host, folder, ["bash", "--norc", "-c", supervisor, "supervisor"]);
  const child = spawn(program, args, { cwd: "/", env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" } });

  let alive = true;
  let complaint = "";
  const kill = () => void child.kill("SIGKILL");
  const channel = new Channel(channelFolder, {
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

  return {
    run: (command) => channel.run(command),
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

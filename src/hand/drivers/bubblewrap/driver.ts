import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import { clip } from "../../../protocol/text.ts";
import type { Cell, Driver, Guest, Host } from "../driver.ts";
import { socketsIn } from "../sockets.ts";
import { killGuest } from "../spawn.ts";
import type { Furniture } from "../view.ts";
import { Channel } from "./channel.ts";
import { confine } from "./confinement.ts";
import { launch } from "./launch.ts";
import { PipeStock } from "./pipe-stock.ts";
import { supervisor } from "./supervisor.ts";

// Bubblewrap itself, and the supervisor.
const ownTasks = 2;

/** Linux namespaces through bubblewrap. Quick and small, but it shares the host's kernel. */
export function bubblewrapDriver(host: Host, furniture: Furniture): Driver {
  const pipes = new PipeStock(join(host.scratch, "pipes"));
  return { isolation: "bubblewrap", showsVolumes: true, start: (cell) => start(host, furniture, pipes, cell) };
}

async function start(host: Host, furniture: Furniture, pipes: PipeStock, cell: Cell): Promise<Guest> {
  const channelFolder = join(cell.folder, "channel");
  rmSync(channelFolder, { recursive: true, force: true });
  mkdirSync(channelFolder);
  const child = launch(host, cell, [...confine(furniture, cell, channelFolder), ...supervisor(cell.quotas.processes)]);

  let alive = true;
  let complaint = "";
  const kill = () => killGuest(child);
  const channel = new Channel(channelFolder, pipes, {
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
    if (!alive || child.killed || !child.pid) throw new Error(complaint.trim() || "bubblewrap did not start in time");
  } catch (error) {
    kill();
    throw error;
  } finally {
    clearTimeout(deadline);
  }

  return {
    pid: child.pid,
    run: (command) => channel.run(command),
    idleTasks: () => ownTasks + channel.idleWaiters,
    listen: socketsIn(channelFolder, ended),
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

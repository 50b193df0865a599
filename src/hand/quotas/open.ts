import { mkdirSync } from "node:fs";
import { limits } from "../../protocol/limits.ts";
import type { Quotas } from "../../protocol/sandbox.ts";
import { diskOf } from "../cell.ts";
import { Cgroups } from "./cgroups.ts";
import { type Disk, FixedDisk, WatchedDisk } from "./disk.ts";
import { type Account, GuestEnclosure } from "./enclosure.ts";
import type { Group } from "./group.ts";
import { canMountDisks, hasImage, isBlank, makeImage, mountImage, unmountImage } from "./loop-disk.ts";
import { makeExpendable } from "./process-tree.ts";
import { boundsOf, enforcementOf, type Means, megabyte } from "./terms.ts";
import { Ticker } from "./ticker.ts";
import type { Warden } from "./warden.ts";

/** `name` is the same for each hand of a data folder, and is safe as a file name. */
export async function openWarden(name: string): Promise<Warden> {
  const cgroups = await Cgroups.open(name);
  const means: Means = {
    memory: cgroups.has("memory"),
    pids: cgroups.has("pids"),
    cpu: cgroups.has("cpu"),
    disks: canMountDisks(),
  };
  const tickers = { busy: new Ticker(limits.quotaLookMs), idle: new Ticker(limits.quotaIdleLookMs) };
  const accounts = new Map<string, Account>();
  /** Groups that were made for a guest that has not been enclosed yet. */
  const reserved = new Map<string, Group>();

  const openAccount = async (folder: string, quotas: Quotas) => {
    const account = accounts.get(folder) ?? {
      disk: await readyDisk(folder, quotas, means),
      untold: new Set<string>(),
      busyLooks: 0,
    };
    accounts.set(folder, account);
    return account;
  };
  const closeDisk = async (folder: string) => {
    const group = reserved.get(folder);
    reserved.delete(folder);
    accounts.delete(folder);
    await group?.remove();
    await unmountImage(folder);
  };

  return {
    enforcement: (isolation) => enforcementOf(means, isolation),
    async openDisk(folder, quotas) {
      await openAccount(folder, quotas);
    },
    closeDisk,
    admit: (cell) => ({
      ...cell,
      entrances() {
        const group = reserved.get(cell.folder) ?? cgroups.makeGroup();
        reserved.set(cell.folder, group);
        return group.entrances;
      },
    }),
    async enclose(guest, { folder, quotas }, isolation) {
      const group = reserved.get(folder) ?? cgroups.makeGroup();
      reserved.delete(folder);
      try {
        await group.take(guest.pid);
        makeExpendable(guest.pid);
        group.limit(boundsOf(quotas, isolation));
        const account = await openAccount(folder, quotas);
        // What the hand has put there, as when it restores a checkpoint, is not the next command's doing.
        await account.disk.overran();
        const pacedCpus = means.cpu ? undefined : quotas.cpus;
        return new GuestEnclosure({ guest, isolation, quotas, group, account, pacedCpus, tickers });
      } catch (error) {
        await guest.stop();
        await group.remove();
        throw error;
      }
    },
    async close() {
      for (const folder of accounts.keys()) await closeDisk(folder);
      await cgroups.close();
    },
  };
}

async function readyDisk(folder: string, { disk_mb }: Quotas, means: Means): Promise<Disk> {
  const path = diskOf(folder);
  const bytesMax = disk_mb ? disk_mb * megabyte : limits.sandboxDiskBytesMax;
  const [found, blank] = [hasImage(folder), isBlank(folder)];
  if (found || (disk_mb && means.disks && blank)) {
    if (!found) await makeImage(folder, bytesMax);
    await mountImage(folder, { check: found });
    return new FixedDisk(path, bytesMax);
  }
  mkdirSync(path, { recursive: true });
  const disk = new WatchedDisk(path, bytesMax);
  if (!blank) await disk.overran({ routine: true });
  return disk;
}

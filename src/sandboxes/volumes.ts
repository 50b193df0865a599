import assert from "node:assert";
import type { SandboxOptions } from "../protocol/sandbox.ts";
import { type Mark, marksFrom } from "../protocol/trust.ts";
import { isWritable, mountPathOf, type Volume, type VolumeLoan } from "../protocol/volumes.ts";

export const tenantPlaceholder = "{tenant}";

/** A volume as the operator has named it. Its `root` may hold `tenantPlaceholder`. */
export interface NamedVolume extends Omit<Volume, "type">, Omit<VolumeLoan, "path" | "writable"> {
  readonly tenants: readonly string[] | "all";
}

export function volumesOf(all: readonly NamedVolume[], tenant: string): NamedVolume[] {
  return all.filter(({ tenants }) => tenants === "all" || tenants.includes(tenant));
}

/** Why a tenant may not have these mounts, if it may not. Another's volume is as one that does not exist. */
export function volumeObjection(
  all: readonly NamedVolume[],
  tenant: string,
  { volumes: mounts = [] }: SandboxOptions,
): string | undefined {
  for (const mount of mounts) {
    const volume = volumesOf(all, tenant).find(({ name }) => name === mount.name);
    if (!volume) return `there is no volume named ${mount.name}`;
    if (isWritable(mount) && !isWritable(volume)) return `the volume ${mount.name} may only be read`;
  }
  return undefined;
}

/** What a hand needs to show these mounts. It throws if the operator no longer allows one. */
export function lendVolumes(all: readonly NamedVolume[], tenant: string, options: SandboxOptions): VolumeLoan[] {
  const objection = volumeObjection(all, tenant, options);
  if (objection) throw new Error(objection);
  return (options.volumes ?? []).map((mount) => {
    const { root, endpoint, region, keys } = all.find(({ name }) => name === mount.name) ?? assert.fail();
    return {
      path: mountPathOf(mount),
      writable: isWritable(mount),
      root: root.replaceAll(tenantPlaceholder, tenant) + (mount.folder ? `${mount.folder}/` : ""),
      endpoint,
      region,
      keys,
    };
  });
}

/** Nobody sees which of a volume's files a process reads, so a sandbox has its marks from the first call. */
export function volumeMarks({ volumes = [] }: SandboxOptions, trusted: readonly string[]): Mark[] {
  return volumes.flatMap(({ name }) => marksFrom("volume", name, trusted));
}

import { copyFileSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Isolation } from "../../../protocol/sandbox.ts";
import type { Host } from "../driver.ts";
import { systemProgram } from "../furniture.ts";

/** What a driver needs of its host. `drover setup --sandbox` provides it, and the driver looks for it. */
export interface Needs {
  /** Programs of the host's system, by name or path, each with its Debian package. */
  readonly programs: Readonly<Record<string, string>>;
  /** Files from Debian's packages, which lie in the cache under the driver's name. */
  readonly kit: {
    readonly name: Isolation;
    readonly suite: string;
    readonly packages: readonly string[];
    readonly files: Readonly<Record<string, string>>;
  };
}

export const initPrograms = { socat: "socat", unshare: "util-linux", setpriv: "util-linux" };

/** Says what is missing, if anything is. */
export function unmet({ programs, kit }: Needs, { cache }: Pick<Host, "cache">): string | undefined {
  const hasKit = Object.keys(kit.files).every((file) => existsSync(join(cache, kit.name, file)));
  const missing = [
    ...Object.keys(programs).filter((name) => !systemProgram(name)),
    ...(hasKit ? [] : [`Drover's copy of ${kit.packages.join(" and ")}`]),
  ];
  if (missing.length === 0) return undefined;
  return `this host lacks ${missing.join(", ")}; run \`drover setup --sandbox ${kit.name}\``;
}

/** Copies a kit to where `guestUser` can read it, which the cache in root's home is not. Returns that folder. */
export function stage(needs: Needs, host: Host): string {
  const reason = unmet(needs, host);
  if (reason) throw new Error(reason);
  const { name, files } = needs.kit;
  const folder = join(host.scratch, name);
  mkdirSync(folder, { recursive: true });
  for (const file of Object.keys(files)) copyFileSync(join(host.cache, name, file), join(folder, file));
  return folder;
}

import { join } from "node:path";
import { limits } from "../../protocol/limits.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import type { Cell } from "./driver.ts";

/** What a guest sees, whatever its driver. */

/** Where an image that has no `socat` finds the host's. */
export const lentPath = "/run/drover-tools";

/** On an image the agent is root of its own layer, as package managers expect. On the host it is never root. */
export const guestIdOf = ({ image }: Pick<Cell, "image">) => (image ? 0 : 1000);

export function guestEnvOf(cell: Pick<Cell, "image">): Record<string, string> {
  const local = `${guestPaths.home}/.local`;
  return {
    PATH: `${local}/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin${cell.image ? `:${lentPath}` : ""}`,
    HOME: guestPaths.home,
    USER: cell.image ? "root" : "agent",
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    TERM: "dumb",
    PAGER: "cat",
    // An editor would wait for keys that never come.
    EDITOR: "false",
    GIT_TERMINAL_PROMPT: "0",
    DEBIAN_FRONTEND: "noninteractive",
    // Packages go to the home folder, which is writable on any base.
    NPM_CONFIG_PREFIX: local,
    NODE_PATH: `${local}/lib/node_modules`,
    PIP_BREAK_SYSTEM_PACKAGES: "1",
    PIP_ROOT_USER_ACTION: "ignore",
    CARGO_INSTALL_ROOT: local,
    GEM_HOME: local,
    GOBIN: `${local}/bin`,
  };
}

/** The sandbox's own `/etc`, so that it learns nothing of the host's accounts or names. */
export const guestEtc = {
  passwd: `agent:x:1000:1000::${guestPaths.home}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n`,
  group: "agent:x:1000:\nnogroup:x:65534:\n",
  hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n",
};

/** The default base: the host's programs and what they need to run. `awk`, for one, is a link through `alternatives`. */
export const systemPaths = [
  ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/os-release"],
  ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/fonts"],
].flat();

/** What all of a hand's guests share. */
export interface Furniture {
  /** Those of `systemPaths` that exist. A merged `/usr` has links at the top. */
  readonly system: readonly { path: string; linksTo?: string }[];
  readonly secretFolders: readonly string[];
  /** Holds the files of `guestEtc`. */
  readonly etc: string;
  /** The layer that lies on each image: `mountedFolders`, `guestPaths`, and what single-user package managers need. */
  readonly skeleton: string;
  /** Shown at `lentPath`. */
  readonly lent: string;
}

/** The arguments that make bubblewrap show the host's system folders at `root`. */
export function systemView({ system, secretFolders }: Furniture, root = ""): string[] {
  const hidden = secretFolders.filter((secret) => system.some(({ path }) => secret.startsWith(`${path}/`)));
  return [
    ...system.map(({ path, linksTo }) =>
      linksTo ? ["--symlink", linksTo, root + path] : ["--ro-bind", path, root + path],
    ),
    ...hidden.map((path) => ["--tmpfs", root + path, "--remount-ro", root + path]),
  ].flat();
}

/**
 * The arguments that make bubblewrap lay out a cell's files at `root`. The driver adds `/proc`, `/dev` and what it needs
 * in `/run`, and then `sealedView`.
 */
export function view(furniture: Furniture, cell: Cell, root = ""): string[] {
  const { files, work, image, packages, mounts, volumes = [] } = cell;
  const overlay = (lower: readonly (string | undefined)[], path: string) => [
    ...lower.flatMap((layer) => (layer ? ["--overlay-src", join(layer, path)] : [])),
    "--overlay",
    join(files, path),
    join(work, path),
    root + path || "/",
  ];
  const onHost = () => [
    ...systemView(furniture, root),
    ...Object.keys(guestEtc).flatMap((name) => ["--ro-bind", join(furniture.etc, name), `${root}/etc/${name}`]),
    ...Object.values(guestPaths).flatMap((path) =>
      packages ? overlay([packages], path) : ["--bind", join(files, path), root + path],
    ),
  ];
  return [
    image ? overlay([image, furniture.skeleton, packages], "") : onHost(),
    ["--size", `${limits.sandboxTmpBytes}`, "--tmpfs", `${root}/tmp`],
    image ? ["--tmpfs", `${root}/run`, "--tmpfs", `${root}/mnt`, "--tmpfs", `${root}/sys`] : [],
    image ? ["--ro-bind", furniture.lent, root + lentPath] : [],
    ...mounts.map(({ path, writable }) => [writable ? "--bind" : "--ro-bind", join(files, path), root + path]),
    ...volumes.map(({ path, writable, source }) => [writable ? "--bind" : "--ro-bind", source, root + path]),
  ].flat();
}

/** A tmpfs has half the host's memory until it is made read-only. The default base lies on the one at `/`. */
export function sealedView({ image }: Cell, root = ""): string[] {
  return (image ? ["/run", "/mnt", "/sys"].map((path) => root + path) : ["/"]).flatMap((path) => [
    "--remount-ro",
    path,
  ]);
}

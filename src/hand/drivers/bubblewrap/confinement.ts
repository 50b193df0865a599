import { join } from "node:path";
import type { Mount } from "../../../protocol/hand.ts";
import { limits } from "../../../protocol/limits.ts";
import { guestPaths } from "../driver.ts";

/** Where the guest finds its scripts and pipes. */
export const channelPath = "/run/drover";

const guestId = "1000";

export const guestEnv = {
  PATH: `${guestPaths.home}/.local/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin`,
  HOME: guestPaths.home,
  USER: "agent",
  SHELL: "/bin/bash",
  LANG: "C.UTF-8",
  TERM: "dumb",
  PAGER: "cat",
  // An editor would wait for keys that never come.
  EDITOR: "false",
  GIT_TERMINAL_PROMPT: "0",
};

/** The sandbox's own `/etc`, so that it learns nothing of the host's accounts or names. */
export const guestEtc = {
  passwd: `agent:x:${guestId}:${guestId}::${guestPaths.home}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n`,
  group: `agent:x:${guestId}:\nnogroup:x:65534:\n`,
  hosts: "127.0.0.1 localhost sandbox\n::1 localhost\n",
};

/** The image: the host's programs and what they need to run. `awk`, for one, is a link through `alternatives`. */
export const imagePaths = [
  ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/os-release"],
  ["/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/fonts"],
].flat();

export interface Host {
  /** Those of `imagePaths` that exist. A merged `/usr` has links at the top. */
  readonly image: readonly { path: string; linksTo?: string }[];
  /** Folders to hide, should they lie inside the image. */
  readonly secretFolders: readonly string[];
}

/** The arguments that make bubblewrap confine a program, with its files in `folder`. */
export function confine({ image, secretFolders }: Host, folder: string, mounts: readonly Mount[]): string[] {
  const hidden = secretFolders.filter((secret) => image.some(({ path }) => secret.startsWith(`${path}/`)));
  return [
    ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent", "--new-session"],
    // As process 1 the supervisor cannot be killed from inside, and no process there shows the host's command line.
    ["--as-pid-1", "--uid", guestId, "--gid", guestId, "--hostname", "sandbox", "--clearenv"],
    ...Object.entries(guestEnv).map(([name, value]) => ["--setenv", name, value]),
    ...image.map(({ path, linksTo }) => (linksTo ? ["--symlink", linksTo, path] : ["--ro-bind", path, path])),
    ...hidden.map((path) => ["--tmpfs", path, "--remount-ro", path]),
    ...Object.keys(guestEtc).map((name) => ["--ro-bind", join(folder, "channel", name), `/etc/${name}`]),
    ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"],
    ["--size", `${limits.sandboxShmBytes}`, "--tmpfs", "/dev/shm"],
    ["--size", `${limits.sandboxTmpBytes}`, "--tmpfs", "/tmp"],
    ...Object.entries(guestPaths).map(([name, path]) => ["--bind", join(folder, name), path]),
    ...mounts.map(({ path, writable }) => [writable ? "--bind" : "--ro-bind", join(folder, path), path]),
    ["--ro-bind", join(folder, "channel"), channelPath],
    // Both are tmpfs of half the host's memory until they are made read-only.
    ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", guestPaths.workspace],
  ].flat();
}

import { execFileSync } from "node:child_process";
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { scratchFolder } from "./processes.ts";

/** Enough for a shell, Drover's own scripts, and apt. The libraries that their programs need are found from those. */
const packages = "bash dash coreutils findutils grep sed tar gzip diffutils util-linux libc-bin apt dpkg".split(" ");
const unneeded = /^\/(usr\/share\/(?!dpkg)|etc\/(?!ld\.so)|var\/|usr\/lib\/(locale|systemd)\/|lib\/systemd\/)/;

const emptyFolders = [
  ["tmp", "root", "home", "etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d", "var/log/apt"],
  ["var/lib/dpkg/info", "var/lib/dpkg/updates", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"],
].flat();

const ownFiles = {
  "etc/os-release": 'ID=drover-test\nNAME="Drover test image"\n',
  "etc/passwd": "root:x:0:0:root:/root:/bin/bash\n",
  "etc/group": "root:x:0:\n",
  "var/lib/dpkg/status": "",
};

/**
 * The path of a small root file system, as a tar archive. It is made of this machine's own Debian packages, with no
 * download, once for each run of the tests. Its dpkg knows of no package, and it has no socat.
 */
export function rootfsArchive(): string {
  const shared = join(process.env.DROVER_TEST_TMP ?? scratchFolder(), "rootfs.tar");
  if (existsSync(shared)) return shared;
  const own = scratchFolder();
  for (const folder of emptyFolders) mkdirSync(join(own, folder), { recursive: true });
  for (const [path, content] of Object.entries(ownFiles)) writeFileSync(join(own, path), content);

  const draft = join(scratchFolder(), "rootfs.tar");
  const input = hostPaths().map((path) => `.${path}\0`);
  execFileSync("tar", ["-cf", draft, "-C", "/", "--no-recursion", "--null", "-T", "-"], { input: input.join("") });
  execFileSync("tar", ["-rf", draft, "-C", own, "."]);
  renameSync(draft, shared);
  return shared;
}

/** Imports that root file system into a rig's server. */
export async function importRootfs(rig, name = "small") {
  const { status, body } = await rig.http("POST", `/drover/v1/images?name=${name}`, readFileSync(rootfsArchive()));
  if (status !== 200) throw new Error(body.error.message);
  return body;
}

function hostPaths(): string[] {
  const run = (script: string, args: string[]) =>
    execFileSync("sh", ["-c", script, "sh", ...args], { encoding: "utf8", maxBuffer: 2 ** 24 });
  const files = run('dpkg-query -L "$@"', packages)
    .split("\n")
    .filter((path) => path.startsWith("/") && !unneeded.test(path) && existsSync(path));
  const programs = files.filter((path) => lstatSync(path).isFile() && lstatSync(path).mode & 0o111);
  // ldd fails for the scripts among them.
  const libraries = run('ldd "$@" 2>/dev/null || true', programs).match(/\/\S+(?= \(0x)/g) ?? [];

  // Each file goes by its real path, with the links that lead to it, so that nothing lies beyond a link.
  const paths = new Set<string>();
  const add = (given: string): void => {
    if (given === "/") return;
    const path = join(realpathSync(dirname(given)), basename(given));
    add(dirname(given));
    if (paths.has(path)) return;
    paths.add(path);
    if (lstatSync(path).isSymbolicLink()) add(resolve(dirname(path), readlinkSync(path)));
  };
  for (const path of new Set([...files, ...libraries, "/bin/sh", "/bin/bash"])) add(path);
  return [...paths].sort();
}

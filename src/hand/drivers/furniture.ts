import { spawnSync } from "node:child_process";
import {
  chownSync,
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { guestPaths, mountedFolders } from "../../protocol/sandbox.ts";
import { guestUser, makeGuestFolder } from "../cell.ts";
import type { Host } from "./driver.ts";
import { type Furniture, guestEtc, lentPath, systemPaths } from "./view.ts";

const skeletonFiles = {
  "etc/hosts": guestEtc.hosts,
  // A sandbox has one user, so apt cannot download as another. With no terminal, dpkg counts no percentages.
  "etc/apt/apt.conf.d/00drover": 'APT::Sandbox::User "root";\nDpkg::Use-Pty "false";\n',
};

/** Makes what the guests of a hand share. What only an image needs is made when one first asks. */
export function furnish({ scratch, secretFolders }: Host): Furniture {
  const etc = join(scratch, "etc");
  mkdirSync(etc, { recursive: true });
  for (const [name, content] of Object.entries(guestEtc)) writeFileSync(join(etc, name), content);
  return {
    system: systemPaths.flatMap(inspect),
    secretFolders,
    etc,
    get skeleton() {
      return madeOnce(join(scratch, "skeleton"), makeSkeleton);
    },
    get lent() {
      return madeOnce(join(scratch, "lent"), lendPrograms);
    },
  };
}

/** Returns `path`, which `make` fills if it is not there. What a full disk leaves half made is not taken for it. */
export function madeOnce(path: string, make: (draft: string) => void): string {
  if (existsSync(path)) return path;
  make(`${path}.draft`);
  renameSync(`${path}.draft`, path);
  return path;
}

function inspect(path: string): Furniture["system"] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  const linksTo = stats.isSymbolicLink() ? readlinkSync(path) : "";
  // A link that leads out of the system's folders would dangle, so its target is bound in its place.
  return [/^(\.\.\/|\/)?usr\//.test(linksTo) ? { path, linksTo } : { path }];
}

function makeSkeleton(folder: string): void {
  for (const path of [...mountedFolders, ...Object.values(guestPaths)]) makeGuestFolder(join(folder, path));
  for (const [path, content] of Object.entries(skeletonFiles)) {
    makeGuestFolder(dirname(join(folder, path)));
    writeFileSync(join(folder, path), content);
    if (guestUser) chownSync(join(folder, path), guestUser.uid, guestUser.gid);
  }
}

/** Copies of the host's programs with their loader and libraries, so that they run on any image. */
function lendPrograms(folder: string): void {
  mkdirSync(join(folder, "lib"), { recursive: true });
  for (const name of ["socat", "setpriv"]) {
    const program = systemProgram(name);
    if (!program) continue;
    const libraries = spawnSync("ldd", [program], { encoding: "utf8" }).stdout.match(/\/\S+/g) ?? [];
    for (const path of [program, ...libraries]) copyFileSync(path, join(folder, "lib", basename(path)));
    const loader = libraries.map((path) => basename(path)).find((file) => file.startsWith("ld-"));
    const start = loader ? `${lentPath}/lib/${loader} --library-path ${lentPath}/lib` : "";
    writeFileSync(join(folder, name), `#!/bin/sh\nexec ${start} ${lentPath}/lib/${name} "$@"\n`, { mode: 0o755 });
  }
}

/** Finds a program, by name or path, among the system's folders, which are all of the host that a jail sees. */
export function systemProgram(name: string): string | undefined {
  return ["/usr/local/bin", "/usr/bin", "/bin"].map((folder) => resolve(folder, name)).find((path) => existsSync(path));
}

import { existsSync } from "node:fs";
import { join } from "node:path";
import { runInstaller } from "./install.ts";
import { cacheDir } from "./programs.ts";

/** Files that Drover takes out of Debian's packages, without installing those. */
export interface Kit {
  /** Its folder in the cache. */
  readonly name: string;
  /** It need not be the host's: what is taken must depend on nothing. */
  readonly suite: string;
  /** For a metapackage that stands for the current kernel, that kernel is taken. */
  readonly packages: readonly string[];
  /** Each file's name in the folder, and the pattern of its name in the packages. */
  readonly files: Readonly<Record<string, string>>;
}

/** apt has lists of its own here, so that any user can run this and the host's are left alone. It checks signatures as ever. */
const script = `set -e
  folder=$1 suite=$2 packages=$3 work=$1.partial
  shift 3
  [ ! -e "$folder" ] || exit 0
  rm -rf "$work"
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work/lists/partial" "$work/parts" "$work/kit"
  cd "$work"
  source_of() {
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: $1" | head -n 1)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \${mirror:-http://deb.debian.org/$2} $3 main"
  }
  { source_of Debian debian "$suite"; source_of Debian-Security debian-security "$suite-security"; } >sources.list
  own() {
    "$@" -q -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts" -o Dir::Cache="$work" \\
      -o Dir::State::Lists="$work/lists" -o Dir::State::Status=/dev/null -o Acquire::Languages=none
  }
  own apt-get update
  for package in $packages; do
    kernel=$(own apt-cache depends "$package" | sed -n 's/^ *Depends: \\(linux-image-.*\\)/\\1/p')
    own apt-get download "\${kernel:-$package}"
  done
  for archive in *.deb; do dpkg-deb -x "$archive" tree; done
  for file; do
    found=$(find tree -type f -path "*/\${file#*=}" -print -quit)
    [ -n "$found" ] || { echo "no package holds \${file#*=}"; exit 1; }
    mv "$found" "kit/\${file%%=*}"
  done
  mv kit "$folder"`;

/** Fetches the kit into the cache, unless it is there. Its folder appears only when complete. */
export async function unpackKit(kit: Kit, env: NodeJS.ProcessEnv, report: (line: string) => void): Promise<void> {
  const folder = join(cacheDir(env), kit.name);
  if (existsSync(folder)) return;
  const packages = kit.packages.join(" ");
  report(`Fetching ${kit.packages.join(" and ")} from Debian ${kit.suite}, into ${folder}.`);
  const files = Object.entries(kit.files).map(([name, pattern]) => `${name}=${pattern}`);
  const failure = await runInstaller({ script, args: [folder, kit.suite, packages, ...files] }, kit.name, env);
  if (failure) throw new Error(`Could not fetch ${kit.packages.join(" and ")} (${failure}).`);
}

import type { SandboxSpec } from "../protocol/environment.ts";
import { type EnvironmentConfig, type PackageManager, packageManagers } from "../protocol/environment.ts";
import { guestPaths } from "../protocol/sandbox.ts";
import { quote } from "../protocol/text.ts";

/** What an environment installs, as commands, and where those find their packages. */

/** The operator's own package servers, in place of the public ones. `hosts` are any more that package managers may reach. */
export interface Mirrors {
  readonly npm?: string;
  readonly pip?: string;
  readonly go?: string;
  readonly hosts: readonly string[];
}

const publicHosts = [
  ["deb.debian.org", "security.debian.org", "archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"],
  ["crates.io", "index.crates.io", "static.crates.io"],
  ["rubygems.org", "index.rubygems.org"],
  ["proxy.golang.org", "sum.golang.org"],
  ["registry.npmjs.org", "registry.yarnpkg.com"],
  ["pypi.org", "files.pythonhosted.org"],
].flat();

export function packageHosts({ npm, pip, go, hosts }: Mirrors): string[] {
  return [...publicHosts, ...[npm, pip, go].flatMap((url) => (url ? new URL(url).hostname : [])), ...hosts];
}

export function mirrorVariables({ npm, pip, go }: Mirrors): Record<string, string> {
  return {
    ...(npm && { NPM_CONFIG_REGISTRY: npm }),
    ...(pip && { PIP_INDEX_URL: pip }),
    ...(pip?.startsWith("http:") && { PIP_TRUSTED_HOST: new URL(pip).host }),
    ...(go && { GOPROXY: go }),
  };
}

// Caches go to /tmp, which is no part of the layer.
const installers: Record<PackageManager, (packages: string) => string> = {
  apt: (packages) => `apt-get update && apt-get install -y --no-install-recommends ${packages} && apt-get clean`,
  cargo: (packages) => `CARGO_HOME=/tmp/cargo cargo install ${packages}`,
  gem: (packages) => `gem install --no-document ${packages}`,
  go: (packages) => `for package in ${packages}; do
    [[ $package == *@* ]] || package+=@latest; GOPATH=/tmp/go GOCACHE=/tmp/go-cache go install "$package" || exit; done`,
  npm: (packages) => `npm install --global --no-audit --no-fund --no-update-notifier --cache /tmp/npm ${packages}`,
  // An image's own Python may be a venv, which has no place for a user's packages.
  pip: (packages) => `place=$(python3 -c 'import site; print("--user" if site.ENABLE_USER_SITE else "")') &&
    python3 -m pip install $place --no-cache-dir --disable-pip-version-check ${packages}`,
};

export interface Step {
  readonly title: string;
  readonly command: string;
}

export function hasPackages({ packages }: EnvironmentConfig): boolean {
  return packageManagers.some((manager) => packages[manager].length > 0);
}

/** In the hosted API's order, and then the set-up script. With no step there is nothing to build. */
export function stepsOf({ config, options }: Pick<SandboxSpec, "config" | "options">): Step[] {
  const installs = packageManagers.flatMap((manager) => {
    const packages = config.packages[manager];
    return packages.length > 0 ? { title: manager, command: installers[manager](packages.map(quote).join(" ")) } : [];
  });
  // As an editor on Windows saves it, a script has a byte order mark and carriage returns.
  const script = options.setup_script?.replace(/^\uFEFF/, "").replaceAll("\r\n", "\n");
  const setUp = `cd ${guestPaths.workspace} && printf %s ${quote(script ?? "")} >/tmp/setup_script && bash -e /tmp/setup_script`;
  return [...installs, ...(script?.trim() ? [{ title: "setup_script", command: setUp }] : [])];
}

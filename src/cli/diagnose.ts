/** What `doctor` found out about one thing. */
export interface Finding {
  readonly subject: string;
  readonly works: boolean;
  readonly detail: string;
  readonly remedy?: string;
}

/** What the host says about sandboxes. Only `failure` decides whether they work: the rest explains it. */
export interface SandboxFacts {
  readonly platform: NodeJS.Platform;
  readonly bubblewrap?: { readonly path: string; readonly version: string };
  /** Why a real sandbox could not run a command. */
  readonly failure?: string;
  readonly sysctl: (name: string) => string | undefined;
}

const virtualMachines: Partial<Record<NodeJS.Platform, string>> = {
  darwin: "brew install lima && limactl start --name drover template://debian && limactl shell drover",
  win32: "wsl --install -d Debian",
};

// The first with --disable-userns.
const oldestBubblewrap = "0.8.0";

export function diagnoseSandbox({ platform, bubblewrap, failure, sysctl }: SandboxFacts): Finding {
  const broken = (detail: string, remedy: string): Finding => ({ subject: "Sandbox", works: false, detail, remedy });
  if (platform !== "linux") {
    const start = virtualMachines[platform] ?? "start a Linux virtual machine";
    return broken(
      "sandboxes need Linux",
      `Run Drover in a Linux VM (untested): ${start}, then clone it and run npm start there.`,
    );
  }
  if (!bubblewrap) return broken("bubblewrap is not installed", "drover setup");
  const { path, version } = bubblewrap;
  if (failure === undefined)
    return { subject: "Sandbox", works: true, detail: `bubblewrap ${version} ran a confined command` };

  if (version && version.localeCompare(oldestBubblewrap, "en", { numeric: true }) < 0) {
    return broken(
      `bubblewrap ${version} is older than ${oldestBubblewrap}`,
      "micromamba create -y -p /opt/bubblewrap -c conda-forge bubblewrap, and put /opt/bubblewrap/bin first on PATH",
    );
  }
  if (sysctl("kernel.apparmor_restrict_unprivileged_userns") === "1") {
    const profile = `abi <abi/4.0>,\\nprofile drover-bwrap ${path} flags=(unconfined) { userns, }\\n`;
    const file = "/etc/apparmor.d/drover-bwrap";
    return broken(
      `AppArmor keeps bubblewrap from making user namespaces, as it does by default on Ubuntu (${failure})`,
      `printf '${profile}' | sudo tee ${file} && sudo apparmor_parser -r ${file}`,
    );
  }
  for (const [name, value] of [
    ["kernel.unprivileged_userns_clone", 1],
    ["user.max_user_namespaces", 65536],
  ] as const) {
    if (sysctl(name) === "0")
      return broken(`user namespaces are switched off (${failure})`, `sudo sysctl -w ${name}=${value}`);
  }
  return broken(failure, "Allow user and mount namespaces. A container needs --privileged, or a VM in its place.");
}

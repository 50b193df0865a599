import type { Config } from "../config/schema.ts";
import type { DriverInfo } from "../protocol/hand.ts";
import type { Enforcement, QuotaName } from "../protocol/sandbox.ts";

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

/** A line for each driver, and one on the quotas of the weakest that the configuration allows. */
export function diagnoseDrivers(
  drivers: readonly DriverInfo[],
  { weakest_driver, require_quotas }: Pick<Config["sandboxes"], "weakest_driver" | "require_quotas">,
): Finding[] {
  const usual = drivers.find(({ name }) => name === weakest_driver);
  return [
    ...drivers.map((driver) => diagnoseDriver(driver, driver === usual)),
    ...(usual ? [diagnoseQuotas(usual.quotas, require_quotas)] : []),
  ];
}

function diagnoseDriver({ name, unavailable }: DriverInfo, needed: boolean): Finding {
  const subject = `Driver ${name}`;
  if (unavailable === null) return { subject, works: true, detail: needed ? "set up, and the default" : "set up" };
  return needed
    ? { subject, works: false, detail: unavailable, remedy: `drover setup --sandbox ${name}` }
    : { subject, works: true, detail: `optional, and not set up: ${unavailable}` };
}

const delegate = "for cgroups, run Drover as a systemd service with Delegate=yes (v2) or as root (v1)";
const quotaRemedies: Partial<Record<QuotaName, string>> = {
  memory_mb: delegate,
  cpus: delegate,
  disk_mb: "for disk_mb, run Drover as root, with e2fsprogs installed and /dev/loop-control present",
};

/** A watched quota still holds, so it is a failure only where the operator has demanded the kernel's. */
function diagnoseQuotas(enforcement: Enforcement, required: boolean): Finding {
  const names = Object.keys(enforcement) as QuotaName[];
  const ways = { kernel: "the kernel enforces", watched: "the hand watches", none: "nothing enforces" };
  const detail = Object.entries(ways).flatMap(([way, words]) => {
    const these = names.filter((name) => enforcement[name] === way);
    return these.length > 0 ? `${words} ${these.join(", ")}` : [];
  });
  const remedies = new Set(
    names.flatMap((name) => (enforcement[name] === "kernel" ? [] : (quotaRemedies[name] ?? []))),
  );
  if (remedies.size === 0) return { subject: "Quotas", works: true, detail: detail.join("; ") };
  return {
    subject: "Quotas",
    works: !required,
    detail: `${detail.join("; ")}. ${required ? "With sandboxes.require_quotas, no sandbox will start" : "A burst can overshoot a watched quota"}`,
    remedy: [...remedies].join("; "),
  };
}

import { initPrograms, type Needs } from "../jailed/needs.ts";

export const virtiofsd = "/usr/lib/qemu/virtiofsd";

/** In the order in which they load. */
export const modules = [
  ["virtio_ring", "virtio", "virtio_mmio", "fuse", "virtiofs"],
  ["failover", "net_failover", "virtio_net"],
].flatMap((names) => names.map((name) => `${name}.ko`));

export const microvmNeeds: Needs = {
  programs: { ...initPrograms, "qemu-system-x86_64": "qemu-system-x86", [virtiofsd]: "qemu-system-common" },
  kit: {
    name: "microvm",
    suite: "bookworm",
    packages: ["linux-image-cloud-amd64", "busybox-static"],
    files: { vmlinuz: "vmlinuz-*", busybox: "bin/busybox", ...Object.fromEntries(modules.map((name) => [name, name])) },
  },
};

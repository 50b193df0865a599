/** Each processor as OCI names it, and as a program's ELF header numbers it. */
const processors: Partial<Record<NodeJS.Architecture, { oci: string; elf: number }>> = {
  x64: { oci: "amd64", elf: 62 },
  arm64: { oci: "arm64", elf: 183 },
  ppc64: { oci: "ppc64le", elf: 21 },
  riscv64: { oci: "riscv64", elf: 243 },
};

export const hostPlatform = `linux/${processors[process.arch]?.oci ?? process.arch}`;

/** Whether a file is a program for another processor. A root file system has no other way to say what it is for. */
export function isForeignProgram(head: Buffer): boolean {
  const ours = processors[process.arch]?.elf;
  const isProgram = head.length >= 20 && head.toString("latin1", 0, 4) === "\x7fELF";
  return isProgram && ours !== undefined && head.readUInt16LE(18) !== ours;
}

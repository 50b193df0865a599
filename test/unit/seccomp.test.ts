import { describe, expect, test } from "vitest";
import { seccompFilter } from "../../src/hand/drivers/bubblewrap/seccomp.ts";

/** Runs classic BPF on a system call, as the kernel would. */
function verdict(program: Buffer, architecture: number, call: number, ...args: bigint[]): string {
  const data = Buffer.alloc(64);
  data.writeUInt32LE(call, 0);
  data.writeUInt32LE(architecture, 4);
  for (const [index, value] of args.entries()) data.writeBigUInt64LE(value, 16 + 8 * index);
  for (let at = 0, held = 0; ; at += 8) {
    const [code, operand] = [program.readUInt16LE(at), program.readUInt32LE(at + 4)];
    if (code === 0x06) return { 0x7fff: "allow", 0x8000: "kill", 5: `errno ${operand & 0xffff}` }[operand >>> 16];
    if (code === 0x20) held = data.readUInt32LE(operand);
    else {
      const holds = { 0x15: held === operand, 0x25: held > operand, 0x45: (held & operand) !== 0 }[code];
      expect(holds, `instruction ${code}`).toBeDefined();
      at += 8 * program.readUInt8(at + (holds ? 2 : 3));
    }
  }
}

describe.each([
  [
    "x64",
    0xc000003e,
    0x40000003,
    { read: 0, ptrace: 101, ioctl: 16, socket: 41, fallocate: 285, fchownat: 260, keyctl: 250, bpf: 321, mount: 165 },
  ],
  [
    "arm64",
    0xc00000b7,
    0x40000028,
    { read: 63, ptrace: 117, ioctl: 29, socket: 198, fallocate: 47, fchownat: 54, keyctl: 219, bpf: 280, mount: 40 },
  ],
] as const)("the filter for %s", (name, native, foreign, calls) => {
  const program = seccompFilter(name, { asRoot: false });
  const of = (call: number, ...args: bigint[]) => verdict(program, native, call, ...args);

  test("allows ordinary calls, and refuses the kernel's rarer parts", () => {
    expect([of(calls.read), of(calls.ptrace)]).toEqual(["allow", "allow"]);
    expect([of(calls.keyctl), of(calls.bpf), of(calls.mount)]).toEqual(["errno 1", "errno 1", "errno 1"]);
    expect(of(425), "io_uring_setup").toBe("errno 38");
  });

  test("cannot be passed by another ABI, or by a call newer than itself", () => {
    expect(verdict(program, foreign, calls.read)).toBe("kill");
    expect([of(0x40000000 + calls.keyctl), of(600)]).toEqual(["errno 38", "errno 38"]);
  });

  test("reads an argument as the kernel does", () => {
    const ioctl = (request: bigint) => of(calls.ioctl, 0n, request);
    expect([0x5401n, 0x5412n, 0x1_0000_5412n].map(ioctl)).toEqual(["allow", "errno 1", "errno 1"]);
    expect([1n, 10n, 38n, 40n].map((family) => of(calls.socket, family))).toEqual([
      "allow",
      "allow",
      "errno 97",
      "errno 97",
    ]);
  });

  test("refuses a vast preallocation, but not a vast hole", () => {
    const fallocate = (mode: bigint, length: bigint) => of(calls.fallocate, 3n, mode, 0n, length);
    expect([2n ** 20n, 2n ** 30n, 2n ** 32n].map((length) => fallocate(0n, length))).toEqual([
      "allow",
      "errno 95",
      "errno 95",
    ]);
    expect(fallocate(3n, 2n ** 32n)).toBe("allow");
  });

  test("feigns a change of owner only for a guest that is root", () => {
    expect(of(calls.fchownat)).toBe("allow");
    expect(verdict(seccompFilter(name, { asRoot: true }), native, calls.fchownat)).toBe("errno 0");
  });
});

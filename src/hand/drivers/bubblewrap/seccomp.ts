import { limits } from "../../../protocol/limits.ts";
import { type Architecture, architectures, newestCall, numberOf, type SystemCall } from "./system-calls.ts";

/** Parts of the kernel that an agent's work does not need. Many want a capability too, but this keeps their code unreached. */
const forbidden: readonly (readonly SystemCall[])[] = [
  ["add_key", "keyctl", "request_key"],
  ["bpf", "perf_event_open", "userfaultfd", "fanotify_init", "lookup_dcookie", "syslog"],
  ["init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "uselib"],
  ["mount", "umount2", "pivot_root", "setns", "open_by_handle_at"],
  ["fsopen", "fsconfig", "fsmount", "fspick", "open_tree", "open_tree_attr", "move_mount", "mount_setattr"],
  ["reboot", "swapon", "swapoff", "acct", "quotactl", "quotactl_fd", "settimeofday", "clock_settime", "vhangup"],
  ["iopl", "ioperm", "modify_ldt", "_sysctl", "move_pages", "migrate_pages"],
];
/** Programs fall back from these when the kernel seems not to have them. */
const absent: readonly SystemCall[] = ["io_uring_setup", "io_uring_enter", "io_uring_register"];
const changesOwner: readonly SystemCall[] = ["chown", "fchown", "lchown", "fchownat"];

/** AF_VSOCK, for one, is not confined by a network namespace. */
const socketFamilies = { AF_UNIX: 1, AF_INET: 2, AF_INET6: 10, AF_NETLINK: 16 };
/** Both type into a terminal. */
const forbiddenIoctls = { TIOCSTI: 0x5412, TIOCLINUX: 0x541c };
const punchHole = 2;
const errno = { none: 0, EPERM: 1, ENOSYS: 38, EOPNOTSUPP: 95, EAFNOSUPPORT: 97 };

/** Classic BPF. A jump names how many instructions it skips. */
type Instruction = readonly [code: number, ifTrue: number, ifFalse: number, operand: number];
const tests = { equals: 0x15, exceeds: 0x25, hasBits: 0x45 };
/** Offsets in `struct seccomp_data`. An argument's low half comes first, and is all that the kernel reads of an `int`. */
const field = { call: 0, architecture: 4, low: (n: number) => 16 + 8 * n, high: (n: number) => 20 + 8 * n };

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const answer = (action: number): Instruction => [0x06, 0, 0, action];
const allow = answer(0x7fff0000);
const kill = answer(0x80000000);
const skipWith = (error: number) => answer(0x00050000 | error);
/** `body` must end in an answer. */
const when = (test: keyof typeof tests, value: number, ...body: Instruction[]): Instruction[] => [
  [tests[test], 0, body.length, value],
  ...body,
];

const knownFamilies = [
  load(field.low(0)),
  ...Object.values(socketFamilies).flatMap((family) => when("equals", family, allow)),
  skipWith(errno.EAFNOSUPPORT),
];
const noTyping = [
  load(field.low(1)),
  ...Object.values(forbiddenIoctls).flatMap((request) => when("equals", request, skipWith(errno.EPERM))),
  allow,
];
/** One call could take the host's whole disk before a watched quota saw it. The C library falls back to writing. */
const modestLength = [
  load(field.low(1)),
  ...when("hasBits", punchHole, allow),
  load(field.high(3)),
  ...when("exceeds", 0, skipWith(errno.EOPNOTSUPP)),
  load(field.low(3)),
  ...when("exceeds", limits.preallocateBytesMax, skipWith(errno.EOPNOTSUPP)),
  allow,
];

const rulesFor =
  (architecture: Architecture) =>
  (calls: readonly SystemCall[], ...body: Instruction[]) =>
    calls.flatMap((call) => {
      const number = numberOf(call, architecture);
      return number === undefined ? [] : when("equals", number, ...body);
    });

/** No sandbox starts where this throws. */
export function hostArchitecture(): Architecture {
  if (process.arch in architectures) return process.arch as Architecture;
  throw new Error(`there is no seccomp filter for ${process.arch}`);
}

/**
 * The filter, as bubblewrap's `--seccomp` takes it. With `asRoot`, changing a file's owner succeeds and does nothing:
 * the guest has only one user, and dpkg and tar would otherwise stop at the first file of another.
 */
export function seccompFilter(architecture: Architecture, { asRoot }: { asRoot: boolean }): Buffer {
  const on = rulesFor(architecture);
  const native = [
    load(field.call),
    // This takes in x32, whose calls are x64's with a high bit set.
    ...when("exceeds", newestCall, skipWith(errno.ENOSYS)),
    ...on(["ioctl"], ...noTyping),
    ...on(["socket", "socketpair"], ...knownFamilies),
    ...on(["fallocate"], ...modestLength),
    ...on(forbidden.flat(), skipWith(errno.EPERM)),
    ...on(absent, skipWith(errno.ENOSYS)),
    ...on(asRoot ? changesOwner : [], skipWith(errno.none)),
    allow,
  ];
  // Another architecture, such as i386, numbers its calls otherwise.
  return assemble([load(field.architecture), [tests.equals, 1, 0, architectures[architecture]], kill, ...native]);
}

/**
 * The filter for a program that serves a guest's files, and that confines itself. It gives those files the same rules for
 * owners and preallocation as above.
 */
export function fileServerFilter(architecture: Architecture, { asRoot, unsupported }: FileRules): Buffer {
  const on = rulesFor(architecture);
  return assemble([
    load(field.call),
    ...on(["fallocate"], ...modestLength),
    ...on(asRoot ? changesOwner : [], skipWith(errno.none)),
    // A user namespace cannot drop the groups of the user who made it, and virtiofsd would stop for that.
    ...on(["setgroups"], skipWith(errno.none)),
    ...on(unsupported, skipWith(errno.EOPNOTSUPP)),
    allow,
  ]);
}

interface FileRules {
  readonly asRoot: boolean;
  readonly unsupported: readonly SystemCall[];
}

function assemble(program: readonly Instruction[]): Buffer {
  const bytes = Buffer.alloc(program.length * 8);
  for (const [index, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, index * 8);
    bytes.writeUInt8(ifTrue, index * 8 + 2);
    bytes.writeUInt8(ifFalse, index * 8 + 3);
    bytes.writeUInt32LE(operand, index * 8 + 4);
  }
  return bytes;
}

/** The architectures that have a filter, by Node's names, with the kernel's AUDIT_ARCH values. */
export const architectures = { x64: 0xc000003e, arm64: 0xc00000b7 } as const;
export type Architecture = keyof typeof architectures;

/** The number of each system call that the filter names: on x64, and on arm64 if it exists there. */
const numbers = {
  _sysctl: [156],
  acct: [163, 89],
  add_key: [248, 217],
  bpf: [321, 280],
  chown: [92],
  clock_settime: [227, 112],
  delete_module: [176, 106],
  fallocate: [285, 47],
  fanotify_init: [300, 262],
  fchown: [93, 55],
  fchownat: [260, 54],
  fgetxattr: [193, 10],
  finit_module: [313, 273],
  fsconfig: [431, 431],
  fsmount: [432, 432],
  fsopen: [430, 430],
  fspick: [433, 433],
  init_module: [175, 105],
  io_uring_enter: [426, 426],
  io_uring_register: [427, 427],
  io_uring_setup: [425, 425],
  ioctl: [16, 29],
  ioperm: [173],
  iopl: [172],
  kexec_file_load: [320, 294],
  kexec_load: [246, 104],
  keyctl: [250, 219],
  lchown: [94],
  lookup_dcookie: [212, 18],
  migrate_pages: [256, 238],
  modify_ldt: [154],
  mount: [165, 40],
  mount_setattr: [442, 442],
  move_mount: [429, 429],
  move_pages: [279, 239],
  open_by_handle_at: [304, 265],
  open_tree: [428, 428],
  open_tree_attr: [467, 467],
  perf_event_open: [298, 241],
  pivot_root: [155, 41],
  quotactl: [179, 60],
  quotactl_fd: [443, 443],
  reboot: [169, 142],
  request_key: [249, 218],
  setgroups: [116, 159],
  setns: [308, 268],
  settimeofday: [164, 170],
  socket: [41, 198],
  socketpair: [53, 199],
  swapoff: [168, 225],
  swapon: [167, 224],
  syslog: [103, 116],
  umount2: [166, 39],
  uselib: [134],
  userfaultfd: [323, 282],
  vhangup: [153, 58],
} as const;

export type SystemCall = keyof typeof numbers;

/** The last call that was weighed for the filter: `file_setattr`, of Linux 6.17. */
export const newestCall = 469;

export function numberOf(call: SystemCall, architecture: Architecture): number | undefined {
  const both: readonly number[] = numbers[call];
  return both[architecture === "x64" ? 0 : 1];
}

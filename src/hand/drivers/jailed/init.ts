import { limits } from "../../../protocol/limits.ts";
import { quote } from "../../../protocol/text.ts";
import type { Cell } from "../driver.ts";
import { forkedCommand, supervisorOf } from "../supervision.ts";
import { guestEnvOf, guestIdOf, lentPath } from "../view.ts";
import { guestPath, handPath, pipesPath, scriptsPath } from "./layout.ts";
import type { Marks } from "./marks.ts";

/** The bash that differs between kernels. */
export interface Dialect {
  /** Runs first. It sees to the guest's `/dev` and `/tmp`, and shows it the folder `pipes`. */
  readonly prepare: string;
  /** Runs the function `"$@"` of this script with a new connection to the channel's socket as its input and output. */
  readonly attach: string;
  /** More namespaces for the guest, as options of `unshare`, and what to do in them, where `/proc` and the limit on processes are due. */
  readonly namespaces: string;
  readonly settle: string;
}

/** In the machine. The guest sees it at `pipesPath`. */
export const pipes = "/tmp/pipes";
export const processesOf = ({ quotas }: Pick<Cell, "quotas">) => quotas.processes ?? limits.sandboxProcessesMax;

export const initPath = `${handPath}/init`;

/** The files that lie at `handPath`. */
export function initFiles(cell: Cell, marks: Marks, dialect: Dialect): Record<string, string | Buffer> {
  return { init: initScript(cell, marks, dialect), closed: marks.closed };
}

/** Init, the supervisor and a waiter may not be chosen when memory runs out. A command gives that up. */
const oomScore = (score: number) => `echo ${score} 2>/dev/null >/proc/self/oom_score_adj`;

function supervisor({ format }: Marks): string[] {
  const pipe = `${pipesPath}/$slot`;
  // The command opens the pipes anew, so that it cannot make the waiter's ends non-blocking.
  const command = `${forkedCommand(scriptsPath, oomScore(0))} <"$input" >${pipe}.out 2>${pipe}.err 3>&- 4>&-`;
  const waiter = `{ ${command}; set -- $?; printf '${format}' $1 >&3; printf '${format}' $1 >&4; }`;
  return supervisorOf({
    // gVisor does not shield process 1 from signals, as Linux does. With these, `pkill bash` at least spares it.
    setUp: "trap : HUP INT QUIT TERM; echo supervisor; exec 2>/dev/null",
    run: `{ ${waiter} </dev/null >/dev/null & } 3>${pipe}.out 4>${pipe}.err`,
    killed: "echo killed",
  });
}

/**
 * The kernel's root owns the files, as the jail's does. On an image the guest is that root, with power over files alone. On
 * the host's base a user namespace gives it another id, and no capability.
 */
function entering(cell: Cell, marks: Marks): string {
  const id = guestIdOf(cell);
  return [
    // socat ignores SIGPIPE, and what it starts inherits that.
    ["env", "--default-signal", "-i", ...Object.entries(guestEnvOf(cell)).map(([name, value]) => `${name}=${value}`)],
    ["unshare", `--root=${guestPath}`],
    id === 0
      ? [`${lentPath}/setpriv`, "--bounding-set=-all,+chown,+dac_override,+fowner"]
      : [`--map-user=${id}`, `--map-group=${id}`],
    supervisor(marks),
  ]
    .flat()
    .map(quote)
    .join(" ");
}

/**
 * The first process of the machine. It reads `slot N`, `time` and `step SECONDS` from the hand. Each connection to the hand
 * starts with a line that names it. A command costs no `exec` here, since one takes tens of milliseconds under emulation.
 */
function initScript(cell: Cell, marks: Marks, dialect: Dialect): string {
  return `
attach() {
  ${dialect.attach}
}

# cat reaches the end of the pipe when its last writer goes, and opens it again for the next command.
relay() {
  local files=()
  for _ in {1..256}; do files+=("${pipes}/$1" ${handPath}/closed); done
  echo "$1"
  while cat "\${files[@]}"; do :; done
}

supervise() {
  exec unshare --pid --fork ${dialect.namespaces} bash ${initPath} enter
}

enter() {
  set -e
  ${dialect.settle}
  exec ${entering(cell, marks)}
}

serve() {
  echo init
  while read -r verb argument; do
    case $verb in
      slot)
        mkfifo -m 666 "${pipes}/$argument".{out,err}
        for stream in out err; do attach relay "$argument.$stream" & disown; done ;;
      time) echo "$EPOCHREALTIME" ;;
      step) date -s "$argument seconds" >/dev/null; echo stepped ;;
    esac
  done
}

boot() {
  set -e
  ${oomScore(-1000)} || :
  ${dialect.prepare}
  set +e
  attach serve &
  attach supervise
}

"$@"
`;
}

import { limits } from "../../../protocol/limits.ts";
import { guestPaths } from "../../../protocol/sandbox.ts";
import { channelPath } from "./confinement.ts";

const setUp = (processes: number) => `
set -m
ulimit -c 0
ulimit -u ${processes}
declare -A waiters

# A process group is not enough: timeout, setsid and shells with job control all leave it.
kill_tree() {
  local leader=$1 grew=1 file stat pid
  local -A doomed=([$leader]=1)
  kill -STOP -- "-$leader"
  while ((grew)); do
    grew=0
    for file in /proc/[0-9]*/stat; do
      IFS= read -rd "" stat <"$file"
      pid=\${stat%% *}
      set -- \${stat##*) }
      if [[ $2 && ! \${doomed[$pid]} && (\${doomed[$2]} || $3 == "$leader") ]]; then
        kill -STOP "$pid"
        doomed[$pid]=1 grew=1
      fi
    done
  done
  kill -KILL "\${!doomed[@]}"
}

echo ready
exec >/dev/null 2>&1
`;

/** An earlier command may have closed the workspace, or on an image removed it, and none could then undo that. */
const { workspace } = guestPaths;
const enter = `cd ${workspace} 2>/dev/null || { mkdir -p ${workspace}; chmod u+rwx ${workspace}; cd ${workspace}; }; unset OLDPWD`;

/** A forked shell, which forgets all that it inherited from the supervisor. Starting a new bash would double its cost. */
const command = `(
  set +m; ${enter}; IFS= read -rd "" <${channelPath}/$slot.sh;
  unset -f kill_tree; unset waiters verb slot input; BASH_SUBSHELL=0; eval "$REPLY"
)`;

/** Leads the command's process group, and holds the slot's `exit` pipe until it has the status. */
const waiter = `{ ${command} <"$input" >${channelPath}/$slot.out 2>${channelPath}/$slot.err 3>&-; echo $? >&3; }`;

// One line, so that errors name the command's own line numbers.
const loop = `eval "$1"; shift; while read -r verb slot input; do case $verb in
  run) { ${waiter} </dev/null & } 3>${channelPath}/$slot.exit; waiters[$slot]=$!; disown ;;
  kill) kill_tree "\${waiters[$slot]}" ;;
esac; done`.replaceAll("\n", " ");

/** Process 1 of a sandbox. It reads `run SLOT INPUT` and `kill SLOT` from the hand, and ends when the hand does. */
export const supervisor = (processes: number = limits.sandboxProcessesMax) => [
  "bash",
  "--norc",
  "-c",
  loop,
  "bash",
  setUp(processes),
];

import { closeSync, constants, openSync, writeFileSync } from "node:fs";
import { guestPaths } from "../../protocol/sandbox.ts";

/** What process 1 of a guest does, whatever its driver. It is bash, and keeps the waiter of each slot in `waiters`. */

const commonSetUp = `
set -m
ulimit -c 0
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
      if [[ $2 && ! \${doomed[$pid]} && (\${doomed[$2]} || \${doomed[$3]}) ]]; then
        kill -STOP -- "$pid" "-$pid"
        doomed[$pid]=1 grew=1
      fi
    done
  done
  kill -KILL "\${!doomed[@]}"
}
`;

/** An earlier command may have closed the workspace, or on an image removed it, and none could then undo that. */
const { workspace } = guestPaths;
const enter = `cd ${workspace} 2>/dev/null || { mkdir -p ${workspace}; chmod u+rwx ${workspace}; cd ${workspace}; }; unset OLDPWD`;

/**
 * A forked shell, which forgets all that it inherited from the supervisor. Starting a new bash would double its cost. Only
 * turning job control on makes it forget its process group, all of which `kill %1` would otherwise kill.
 */
export function forkedCommand(scripts: string, first = ":"): string {
  return `(
    ${first}; set -m; set +m; ${enter}; IFS= read -rd "" <${scripts}/$slot.sh;
    unset -f kill_tree; unset waiters verb slot input; BASH_SUBSHELL=0; eval "$REPLY"
  )`;
}

/**
 * The command line of a process 1 that reads `run SLOT INPUT` and `kill SLOT`, and ends with its input. `run` puts a waiter
 * in the background, as the leader of a process group. `killed` follows each kill.
 */
export function supervisorOf({ setUp, run, killed = ":" }: { setUp: string; run: string; killed?: string }): string[] {
  // One line, so that errors name the command's own line numbers.
  const loop = `eval "$1"; shift; while read -r verb slot input; do case $verb in
    run) ${run}; waiters[$slot]=$!; disown ;;
    kill) kill_tree "\${waiters[$slot]}"; ${killed} ;;
  esac; done`.replaceAll(/\n */g, " ");
  return ["bash", "--norc", "-c", loop, "bash", commonSetUp + setUp];
}

/** In place, and ended by a NUL, as making or truncating a file would add to the work of the next fsync. */
export function writeScript(path: string, script: string): void {
  const fd = openSync(path, constants.O_WRONLY | constants.O_CREAT);
  try {
    writeFileSync(fd, `${script}\0`);
  } finally {
    closeSync(fd);
  }
}

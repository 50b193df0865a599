import { limits } from "../../../protocol/limits.ts";
import { channelPath } from "./confinement.ts";

/**
 * Process 1 of a sandbox. It reads `run SLOT INPUT` and `kill SLOT` from the hand, and ends when the hand does.
 * Each command gets a waiter, which leads its process group and holds the slot's `exit` pipe until it has the status.
 */
export const supervisor = `
set -m
ulimit -c 0
ulimit -u ${limits.sandboxProcessesMax}
declare -A waiters

run() {
  local slot=${channelPath}/$1
  {
    {
      bash --norc -c 'IFS= read -rd "" <"$1"; shift; eval "$REPLY"' bash "$slot.sh" <"$2" >"$slot.out" 2>"$slot.err" 3>&-
      echo $? >&3
    } </dev/null &>/dev/null &
  } 3>"$slot.exit"
  waiters[$1]=$!
  disown
}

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
while read -r verb slot input; do
  case $verb in
    run) run "$slot" "$input" ;;
    kill) kill_tree "\${waiters[$slot]}" ;;
  esac
done
`;

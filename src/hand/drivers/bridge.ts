import { proxyPort } from "../../protocol/egress.ts";
import { guestSockets } from "./driver.ts";

const bridgePid = "/dev/shm/.drover-bridge";

const isRunning = `{ read -r <${bridgePid} && kill -0 "$REPLY"; } 2>/dev/null`;

/**
 * One line of bash, which starts the bridge from the guest's loopback to the proxy's socket unless that is running.
 * Commands can begin together, so it counts as running only once it listens.
 */
export const startBridge = [
  `${isRunning} || if hash socat 2>/dev/null; then (flock 9; ${isRunning} || {`,
  `setsid socat TCP-LISTEN:${proxyPort},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=256 UNIX-CONNECT:${guestSockets.proxy} &>/dev/null 9>&- &`,
  `for _ in {1..1000}; do : </dev/tcp/127.0.0.1/${proxyPort} && break; sleep 0.002; done;`,
  `echo $! >${bridgePid}; }) 2>/dev/null 9>${bridgePid}.lock;`,
  `else echo "[This sandbox has no network, because socat is not installed on its host.]" >&2; fi;`,
].join(" ");

import { proxyPort } from "../../protocol/egress.ts";
import { guestSockets } from "./driver.ts";

const bridgePid = "/dev/shm/.drover-bridge";

/** One line of bash, which starts the bridge from the guest's loopback to the proxy's socket unless that is running. */
export const startBridge = [
  `{ read -r <${bridgePid} && kill -0 "$REPLY"; } 2>/dev/null || if hash socat 2>/dev/null; then`,
  `(setsid socat TCP-LISTEN:${proxyPort},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=256 UNIX-CONNECT:${guestSockets.proxy} &>/dev/null & echo $! >${bridgePid};`,
  `for _ in {1..1000}; do : </dev/tcp/127.0.0.1/${proxyPort} && break; sleep 0.002; done) 2>/dev/null;`,
  `else echo "[This sandbox has no network, because socat is not installed on its host.]" >&2; fi;`,
].join(" ");

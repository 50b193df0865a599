import { limits } from "../../../protocol/limits.ts";

/**
 * Connections leave by QEMU's user-mode network, whose gateway is the jail's own loopback. Each port there leads to one unix
 * socket of the hand. Only init and its relays have that network.
 */
export const gateway = "10.0.2.2";
export const ports = { channel: 7000, proxy: 7001, forward: 7002 };
export const bridge = `socat -b 65536 -t ${limits.egressIdleMs / 1000}`;
export const listening = `fork,backlog=${limits.egressConnectionsMax}`;

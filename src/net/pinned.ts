import { createPublicKey, hash, type KeyObject } from "node:crypto";
import { once } from "node:events";
import { connect, type TLSSocket } from "node:tls";

/** TLS between two parties that know each other's public keys, so that no authority, name or date has a say. */

/** In PEM. */
export interface Credentials {
  readonly key: string;
  readonly cert: string;
}

export const tlsFloor = { minVersion: "TLSv1.3" } as const;

/** Of either half of a key pair: the SHA-256 of the public one. */
export function fingerprintOf(key: KeyObject): string {
  const publicKey = key.type === "public" ? key : createPublicKey(key);
  return hash("sha256", publicKey.export({ type: "spki", format: "der" }), "hex");
}

/** The handshake has proved that the peer holds the key of the certificate that it showed. */
export function isPeer(socket: TLSSocket, fingerprint: string | undefined): boolean {
  const key = socket.getPeerX509Certificate()?.publicKey;
  return !!key && fingerprintOf(key) === fingerprint;
}

export async function dialPinned(
  { address, fingerprint }: { address: string; fingerprint: string },
  own: Credentials,
  signal: AbortSignal,
): Promise<TLSSocket> {
  const { hostname, port } = new URL(`tls://${address}`);
  const host = hostname.replace(/^\[|\]$/g, "");
  const socket = connect({ host, port: Number(port), ...own, ...tlsFloor, rejectUnauthorized: false });
  // The connection can break before anyone else listens. Its first request finds that out.
  socket.on("error", () => {}).setNoDelay();
  try {
    await once(socket, "secureConnect", { signal });
    if (!isPeer(socket, fingerprint)) throw new Error("something else answers there");
    return socket;
  } catch (error) {
    socket.destroy();
    throw signal.aborted ? new Error("nothing answered in time") : error;
  }
}

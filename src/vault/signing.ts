import { createPrivateKey, createPublicKey, hash, type KeyObject } from "node:crypto";

export const signingAlgorithm = "EdDSA";
export const jwksPath = "/.well-known/jwks.json";

interface PublicKey {
  readonly kty: "OKP";
  readonly crv: "Ed25519";
  readonly x: string;
  /** Its RFC 7638 thumbprint, which also names the installation. */
  readonly kid: string;
  readonly alg: typeof signingAlgorithm;
  readonly use: "sig";
}

/** What the installation signs with. Give `privateKey` to jose, with `kid` and `alg` in the protected header. */
export interface SigningKey {
  readonly privateKey: KeyObject;
  readonly publicKey: PublicKey;
}

/** PKCS #8 for an Ed25519 key, up to its 32 bytes. */
const envelope = Buffer.from("302e020100300506032b657004220420", "hex");

/** It is derived from the keyring, so it is sealed by the master key, the same on every node, and outlasts a rotation. */
export function signingKeyOf(seed: Buffer): SigningKey {
  const privateKey = createPrivateKey({ key: Buffer.concat([envelope, seed]), format: "der", type: "pkcs8" });
  const { x = "" } = createPublicKey(privateKey).export({ format: "jwk" });
  const members = { crv: "Ed25519", kty: "OKP", x } as const;
  const kid = hash("sha256", JSON.stringify(members), "base64url");
  return { privateKey, publicKey: { ...members, kid, alg: signingAlgorithm, use: "sig" } };
}

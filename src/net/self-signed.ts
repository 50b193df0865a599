import "reflect-metadata";
import { createPublicKey, type KeyObject } from "node:crypto";
import { X509CertificateGenerator } from "@peculiar/x509";
import type { Credentials } from "./pinned.ts";

const algorithm = { name: "Ed25519" };

/** Wraps an Ed25519 key in the certificate that TLS asks for. Its library is slow to load, so import this when needed. */
export async function selfSigned(key: KeyObject, name: string): Promise<Credentials> {
  const certificate = await X509CertificateGenerator.createSelfSigned({
    name: `CN=${name}`,
    notAfter: new Date("9999-12-31T23:59:59Z"),
    signingAlgorithm: algorithm,
    keys: {
      privateKey: key.toCryptoKey(algorithm, false, ["sign"]),
      publicKey: createPublicKey(key).toCryptoKey(algorithm, true, ["verify"]),
    },
  });
  return { key: key.export({ type: "pkcs8", format: "pem" }).toString(), cert: certificate.toString("pem") };
}

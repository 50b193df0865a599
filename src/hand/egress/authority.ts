import "reflect-metadata";
import { KeyObject, randomBytes, type webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";
import { LRUCache } from "lru-cache";
import { limits } from "../../protocol/limits.ts";

/** Signs certificates for the hosts that the proxy stands in for. Its key cannot be exported, and ends with the hand. */
export interface Authority {
  /** In PEM. */
  readonly certificate: string;
  contextFor(host: string): Promise<SecureContext>;
}

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 86_400_000;

const newKeys = (extractable: boolean): Promise<webcrypto.CryptoKeyPair> =>
  crypto.subtle.generateKey(algorithm, extractable, ["sign", "verify"]);

/** It begins a day ago, as a guest's clock may lag. */
const issuedFor = (days: number) => ({
  serialNumber: `01${randomBytes(15).toString("hex")}`,
  notBefore: new Date(Date.now() - dayMs),
  notAfter: new Date(Date.now() + days * dayMs),
  signingAlgorithm: algorithm,
});

export async function createAuthority(): Promise<Authority> {
  const [own, shared] = await Promise.all([newKeys(false), newKeys(true)]);
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...issuedFor(3650),
    name: "CN=Drover sandbox proxy",
    keys: own,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(own.publicKey),
    ],
  });
  const key = KeyObject.from(shared.privateKey).export({ type: "pkcs8", format: "pem" });

  async function issue(host: string): Promise<SecureContext> {
    const leaf = await x509.X509CertificateGenerator.create({
      ...issuedFor(30),
      subject: "O=Drover",
      issuer: root.subject,
      publicKey: shared.publicKey,
      signingKey: own.privateKey,
      extensions: [
        new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        await x509.AuthorityKeyIdentifierExtension.create(own.publicKey),
      ],
    });
    return createSecureContext({ key, cert: leaf.toString("pem") });
  }

  const contexts = new LRUCache<string, SecureContext>({
    max: limits.certificatesKept,
    ttl: dayMs,
    fetchMethod: issue,
    ignoreFetchAbort: true,
  });
  return { certificate: root.toString("pem"), contextFor: (host) => contexts.forceFetch(host) };
}

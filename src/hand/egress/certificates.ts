import { getCACertificates, rootCertificates } from "node:tls";
import type { Guest } from "../drivers/driver.ts";
import { runScript } from "../tools/script.ts";
import type { Authority } from "./authority.ts";

/** Whom the proxy trusts, and how a guest comes to trust the proxy. */

let authority: Promise<Authority> | undefined;
let extra: string[] | undefined;

/** Made when first needed, as its library is slow to load. */
export function ownAuthority(): Promise<Authority> {
  return (authority ??= import("./authority.ts").then(({ createAuthority }) => createAuthority()));
}

/** Those of `NODE_EXTRA_CA_CERTS`. */
export function operatorCertificates(): string[] {
  return (extra ??= getCACertificates("extra"));
}

export function trustedCertificates(): string[] {
  return [...new Set([...getCACertificates("default"), ...getCACertificates("system")])];
}

// In memory, so they are in no checkpoint and end with the guest, which ends with the hand and its authority.
const added = "/dev/shm/.drover-ca.pem";
const bundle = "/dev/shm/.drover-bundle.pem";
const aptConfig = "/dev/shm/.drover-apt.conf";
const systemBundles = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

export const certificateVariables = {
  SSL_CERT_FILE: bundle,
  CURL_CA_BUNDLE: bundle,
  GIT_SSL_CAINFO: bundle,
  REQUESTS_CA_BUNDLE: bundle,
  PIP_CERT: bundle,
  CARGO_HTTP_CAINFO: bundle,
  AWS_CA_BUNDLE: bundle,
  NODE_EXTRA_CA_CERTS: added,
  APT_CONFIG: aptConfig,
};

const provided = new WeakMap<Guest, Promise<void>>();

/** Writes the files that `certificateVariables` name, once for each guest. */
export function provideCertificates(guest: Guest): Promise<void> {
  const forgetIfFailed = (isDone: boolean) => {
    if (!isDone) provided.delete(guest);
  };
  const providing = provided.get(guest) ?? write(guest).then(forgetIfFailed);
  provided.set(guest, providing);
  return providing;
}

/** If it fails, the command still runs: it may be the one that makes room. */
async function write(guest: Guest): Promise<boolean> {
  const context = { guest: async () => guest, signal: new AbortController().signal };
  const succeeds = async (script: string, certificates: readonly string[]) =>
    (await runScript(context, script, { input: Buffer.from(`${certificates.join("\n")}\n`) })).end === 0;
  const withSystem = `
    cat >${added} && echo 'Acquire::https::CaInfo "${bundle}";' >${aptConfig} || exit
    for system in ${systemBundles.join(" ")}; do [[ -s $system ]] && exec cat ${added} $system >${bundle}; done
    exit 1`;
  return (
    (await succeeds(withSystem, [(await ownAuthority()).certificate, ...operatorCertificates()])) ||
    succeeds(`cat ${added} - >${bundle}`, rootCertificates)
  );
}

import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import type { RequestListener } from "node:http";
import { createServer } from "node:https";
import { isIP } from "node:net";
import { join } from "node:path";
import { onLoopback } from "./network.ts";
import { scratchFolder } from "./processes.ts";

function certify(name: string, ...more: string[]) {
  const folder = scratchFolder();
  // Some servers run as an ordinary user. Only a key's owner can read it.
  chmodSync(folder, 0o755);
  const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
  execFileSync("openssl", ["req", "-x509", ...newKey, "-out", cert, "-subj", `/CN=${name}`, ...more], {
    stdio: "ignore",
  });
  return { key, cert };
}

const authority = certify("Test authority", "-addext", "keyUsage=critical,keyCertSign");

/** The file that holds the test authority's certificate. */
const testCa = authority.cert;

/** For a rig's `env`: its server and its hand then trust every `httpsServer`. */
export const trustTestCa = { NODE_EXTRA_CA_CERTS: testCa };

/**
 * An HTTPS server on loopback, with a certificate from the test authority. A sandbox keeps 127.0.0.1 for itself, so the
 * default is another address, which the rig must open with `egress.allow_private`.
 */
export async function httpsServer(handle: RequestListener, host = "127.0.0.2", names = [host]) {
  const signed = ["-CA", authority.cert, "-CAkey", authority.key, "-addext", "basicConstraints=critical,CA:FALSE"];
  const alternatives = names.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`);
  const { key, cert } = certify("Test server", ...signed, "-addext", `subjectAltName=${alternatives.join()}`);
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, handle);
  const listening = await onLoopback(server, host);
  return { ...listening, server, host, url: `https://${host}:${listening.port}` };
}

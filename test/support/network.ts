import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect, type Server as NetServer } from "node:net";
import { join } from "node:path";
import getPort from "get-port";
import { scratchFolder } from "./processes.ts";
import { workers } from "./suites.ts";

const portsEach = Math.floor(4000 / workers);
let portsTaken = Math.floor(Math.random() * portsEach);

/**
 * A server may call a mock that has closed, so that port must not pass to another test's at once, as one of the kernel's
 * choosing can. Each of Vitest's workers takes its own in turn, from above the kernel's range.
 */
export async function listen(server: NetServer, host = "127.0.0.1"): Promise<number> {
  const first = 61_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % workers) * portsEach;
  const port = await getPort({ host, port: first + (portsTaken++ % portsEach) });
  await once(server.listen(port, host), "listening");
  return port;
}

export async function onLoopback(server: Server, host = "127.0.0.1") {
  return { port: await listen(server, host), [Symbol.dispose]: () => server.close().closeAllConnections() };
}

/** An HTTPS server with a certificate of its own making, for these names. */
export async function tlsServer(handle: RequestListener, names: string[], host = "127.0.0.1") {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(scratchFolder(), name)) as [string, string];
  const subject = [
    "-subj",
    "/CN=test",
    "-addext",
    `subjectAltName=${names.map((name) => `DNS:${name}`).join()},IP:${host}`,
  ];
  const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key];
  execFileSync("openssl", ["req", "-x509", ...newKey, "-out", cert, ...subject], { stdio: "ignore" });
  return {
    ...(await onLoopback(createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, handle), host)),
    cert,
  };
}

/** A company's proxy. Whatever host it is asked for, it connects to one port on loopback. */
export async function tunnelProxy(toPort: number) {
  const asked: string[] = [];
  const server = createServer().on("connect", (request, client) => {
    asked.push(request.url ?? "");
    const upstream = connect(toPort, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    client
      .on("error", () => upstream.destroy())
      .pipe(upstream)
      .on("error", () => client.destroy())
      .pipe(client);
  });
  const listening = await onLoopback(server);
  return { ...listening, asked, url: `http://127.0.0.1:${listening.port}` };
}

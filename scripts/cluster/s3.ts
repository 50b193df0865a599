import { globSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AwsClient } from "aws4fetch";
import { installProgram } from "../../src/host/install.ts";
import { type Launched, lastingPort, launchPart, until } from "./launch.ts";

export const installS3 = () => installProgram({ program: "weed", conda: "seaweedfs" }, process.env, console.error);

/** SeaweedFS on loopback ports, with one bucket. It keeps its data in `folder`, and can be stopped and started again. */
export async function startS3(folder: string) {
  const weed = await installS3();
  const bucket = "drover";
  const keys = { accessKeyId: "drover", secretAccessKey: `Z${crypto.randomUUID()}` };
  const credentials = [{ accessKey: keys.accessKeyId, secretKey: keys.secretAccessKey }];
  mkdirSync(folder, { recursive: true });
  const identities = [{ name: "drover", credentials, actions: ["Admin", "Read", "Write", "List"] }];
  writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities }), { mode: 0o600 });

  const ports: Record<string, number> = {};
  for (const part of ["master", "volume", "filer", "s3"])
    for (const name of [`${part}.port`, `${part}.port.grpc`]) ports[name] = await lastingPort();
  const flags = {
    ...ports,
    dir: ".",
    ip: "127.0.0.1",
    "ip.bind": "127.0.0.1",
    "master.telemetry": false,
    "master.resumeState": false,
    "master.volumeSizeLimitMB": 1024,
    "master.electionTimeout": "100ms",
    "master.heartbeatInterval": "20ms",
    "volume.max": 100,
    "volume.preStopSeconds": 0,
    "filer.localSocket": "filer.sock",
    s3: true,
    "s3.config": "s3.json",
    "s3.localSocket": "s3.sock",
    "s3.port.iceberg": 0,
  };
  const args = ["server", ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)];
  // It would make seven volumes at once.
  const env = { PATH: "/usr/bin:/bin", HOME: folder, WEED_MASTER_VOLUME_GROWTH_COPY_1: "1" };
  const endpoint = `http://127.0.0.1:${ports["s3.port"]}`;
  const client = new AwsClient({ ...keys, service: "s3", region: "us-east-1", retries: 0 });

  let server: Launched | undefined;
  const s3 = {
    endpoint,
    bucket,
    /** How a program finds this server. */
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: keys.accessKeyId,
      AWS_SECRET_ACCESS_KEY: keys.secretAccessKey,
    },
    /** A signed request for a key of the bucket. */
    fetch: (key: string, init?: RequestInit) => client.fetch(`${endpoint}/${bucket}/${key}`, init),
    async start(): Promise<void> {
      const running = launchPart([weed, ...args], { cwd: folder, env });
      server = running;
      await running.printed(/Start Seaweed S3 API Server/);
      const put = (key: string, body?: string) =>
        s3.fetch(key, { method: "PUT", body, signal: AbortSignal.timeout(1000) }).then(
          (reply) => reply.ok,
          () => false,
        );
      // It answers before it can store anything, and after its first object it stalls for about 15 s.
      const stores = () => put("ready", "x".repeat(2000));
      await until(async () => (await put("").then(stores)) && stores());
      await s3.fetch("ready", { method: "DELETE" });
    },
    async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
      server?.child.kill(signal);
      await server?.ended;
      for (const port of Object.values(ports))
        for (const left of globSync(`/tmp/seaweedfs-*-${port}.sock`)) rmSync(left);
    },
    /** SIGSTOP makes it hang, and SIGCONT lets it go on. */
    signal: (signal: NodeJS.Signals) => void server?.child.kill(signal),
    output: () => server?.seen.output ?? "",
    [Symbol.asyncDispose]: () => s3.stop(),
  };
  await s3.start().catch((error: unknown) => s3.stop().then(() => Promise.reject(error)));
  return s3;
}

export type S3 = Awaited<ReturnType<typeof startS3>>;

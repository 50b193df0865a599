import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { AwsClient } from "aws4fetch";
import { expect } from "vitest";
import { sharedParts } from "./cluster.ts";

const { bucket, env } = sharedParts();
const endpoint = env.AWS_ENDPOINT_URL;
const keys = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
const client = new AwsClient({ ...keys, service: "s3", region: "us-east-1" });
const request = (key: string, init?: RequestInit) => client.fetch(`${endpoint}/${bucket}/${key}`, init);

/** The S3 server that the run shares. */
export const s3 = {
  bucket,
  endpoint,
  env,
  async put(key: string, body: string | Buffer<ArrayBuffer>): Promise<void> {
    expect((await request(key, { method: "PUT", body })).status).toBe(200);
  },
  /** All that the bucket has in a folder. */
  async filesIn(folder: string): Promise<Record<string, string>> {
    const listing = await (await request(`?list-type=2&prefix=${folder}/`)).text();
    const found = [...listing.matchAll(/<Key>(.*?[^/])<\/Key>/g)].map(([, key = ""]) => key);
    const read = async (key: string) => [key.slice(folder.length + 1), await (await request(key)).text()];
    return Object.fromEntries(await Promise.all(found.map(read)));
  },
};

/** A way to that server which counts what comes back, and which can be cut for those who use it. */
export async function relayToS3() {
  const state = { isCut: false, isSilent: false, received: 0 };
  const sockets = new Set<Socket>();
  const server = createServer((socket) => {
    sockets.add(socket.on("error", () => {}));
    if (state.isCut) socket.destroy();
    if (state.isCut || state.isSilent) return;
    const upstream = connect(Number(new URL(endpoint).port), "127.0.0.1").on("error", () => socket.destroy());
    upstream.on("data", (chunk) => (state.received += chunk.length));
    socket.on("close", () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
  }).unref();
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    state,
    endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    become(how: "cut" | "silent" | "well") {
      Object.assign(state, { isCut: how === "cut", isSilent: how === "silent" });
      for (const socket of sockets) socket.destroy();
    },
  };
}

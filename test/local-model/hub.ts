import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { localLimits } from "../../src/models/local/limits.ts";

/** A test may change these between requests. */
export interface Quirks {
  status?: number;
  /** Serve the file itself, with a plain ETag, in place of a redirect to storage. */
  mirror?: boolean;
  claimedSha256?: string;
  claimedBytes?: number;
  ignoreRange?: boolean;
  /** Send this many bytes and then nothing. */
  stallAfter?: number;
}

/** A model hub on loopback that has `content` under every name, until the test ends. */
export async function startHub(content: Buffer, quirks: Quirks = {}) {
  const sha256 = createHash("sha256").update(content).digest("hex");
  const downloads: { range: string | undefined }[] = [];
  const paths: string[] = [];
  const server = createServer((request, response) => {
    const path = request.url ?? "";
    const etag = `"${quirks.claimedSha256 ?? sha256}"`;
    paths.push(path);
    if (quirks.status) return response.writeHead(quirks.status).end();
    if (path.startsWith("/renamed/")) return response.writeHead(307, { location: path.slice(8) }).end();
    if (!quirks.mirror && path !== "/storage") {
      const linked = { "x-linked-etag": etag, "x-linked-size": quirks.claimedBytes ?? content.length };
      return response.writeHead(302, { location: "/storage", ...linked }).end();
    }
    const { range } = request.headers;
    const start = range && !quirks.ignoreRange ? Number(/\d+/.exec(range)) : 0;
    const body = content.subarray(start);
    response.writeHead(start ? 206 : 200, { "content-length": body.length, etag: quirks.mirror ? etag : '"other"' });
    if (request.method === "HEAD") return response.end();
    downloads.push({ range });
    return quirks.stallAfter ? response.write(body.subarray(0, quirks.stallAfter)) : response.end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, quirks, downloads, paths };
}

export async function scratchFolder(): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "drover-local-model-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  return folder;
}

/** As `lowering`, for the local model's own table. */
export function loweringLocal(values: Partial<Record<keyof typeof localLimits, number>>): Disposable {
  const real = { ...localLimits };
  Object.assign(localLimits, values);
  return { [Symbol.dispose]: () => void Object.assign(localLimits, real) };
}

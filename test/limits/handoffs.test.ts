/** @module-tag slow */
import { randomBytes, randomUUID } from "node:crypto";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { decodeJwt } from "jose";
import { describe, expect, test, vi } from "vitest";
import { digestOf } from "../../src/blobs/blobs.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { handoffExtension } from "../../src/protocol/handoff.ts";
import { limits } from "../../src/protocol/limits.ts";
import { bundleOfBlobs } from "../../src/sandboxes/handoff/serve.ts";
import { signOffer, signProof } from "../../src/sandboxes/handoff/tokens.ts";
import { findHandoff } from "../../src/store/sandboxes/handoffs.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { signingKeyOf } from "../../src/vault/signing.ts";
import { finishing, outcomesOf, peer, shear, withPeer } from "../delegation/peer.ts";
import { bundleOf, filesOf } from "../moving/support.ts";
import { Clock } from "../support/clock.ts";
import { until } from "../support/processes.ts";
import { type Rig, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { Api, bound, edge, named, times } from "./support.ts";

const rig = sharedRig({ config: openLoopback });
const clock = new Clock(rig.server);
const api = new Api(rig);
const lowered = {
  handoffBatchMs: 12_000,
  handoffPullMs: 30_000,
  handoffBatchBlobsMax: 1,
  handoffPullsAtOnceMax: 10,
  handoffListingBytesMax: 8000,
};
const hasty = sharedRig({ config: openLoopback, lowered });

const [minute, MiB] = [60_000, 2 ** 20];
const aroundSkew = { at: limits.clockSkewMs - minute, step: 2 * minute };
const idOf = async (of: Rig) => (await of.http("GET", "/.well-known/jwks.json")).body.keys[0].kid;

/** The server's clock is that far ahead until this is disposed of. */
async function ahead(ms: number): Promise<AsyncDisposable> {
  await clock.set(new Date(Date.now() + ms).toISOString());
  return { [Symbol.asyncDispose]: () => clock.set(new Date().toISOString()) };
}

/** Another installation, which offers what it is told to. It answers once `before` has settled. */
async function sender({ to = rig, keysBytes = 0, before = (_what: string): unknown => undefined } = {}) {
  const key = signingKeyOf(randomBytes(32));
  const blobs = new Map<string, Buffer>();
  const batches: string[][] = [];
  const server = await site(async (response, { url, body }) => {
    await before(url === "/blobs" ? "blobs" : "keys");
    if (url !== "/blobs") return response.end(JSON.stringify({ keys: [key.publicKey] }).padEnd(keysBytes));
    const { digests } = JSON.parse(body);
    batches.push(digests);
    response.end(await bundleOf(new Map(digests.map((each: string) => [`blobs/${each}`, blobs.get(each)])), "blobs"));
  });
  const hold = (text: string) => {
    const [digest, bytes] = [digestOf(text), Buffer.from(text)];
    blobs.set(digest, bytes);
    return digest;
  };
  /** Of files with these contents, or these entries. */
  async function offer(files: Json[], { listingBytes = 0, lastsMs = 10 * minute } = {}): Promise<string> {
    const entryOf = (file: Json) => (typeof file === "string" ? { size: file.length, chunks: [hold(file)] } : file);
    const lines = files.map((file, n) =>
      JSON.stringify([`n${n}`, { type: "file", mode: 0o644, mtime: 0, ...entryOf(file) }]),
    );
    const listing = `${lines.join("\n").padEnd(listingBytes - 1)}\n`;
    return signOffer(key, {
      iss: `${server.url}/`,
      aud: await idOf(to),
      jti: randomUUID(),
      iat: 0,
      exp: Math.round((Date.now() + lastsMs) / 1000),
      blobs_url: `${server.url}/blobs`,
      trees: { workspace: { digest: hold(listing), size: listing.length } },
      environment: { image: null, packages: {}, has_setup_script: false },
      marks: [],
    });
  }
  async function give(...given: Parameters<typeof offer>): Promise<Json> {
    const { id } = await new Api(to).holder.session();
    return new Api(to).post(`/drover/v1/sessions/${id}/handoffs`, { offer: await offer(...given) });
  }
  return { ...server, id: key.publicKey.kid, batches, hold, offer, give };
}

describe("a receiver", () => {
  bound("handoffKeysBytesMax", "of a sender's keys", /cannot be read.*65536 bytes/, async (keysBytes) => {
    using from = await sender({ keysBytes });
    await from.give(["a"]);
  });
  bound("handoffListingBytesMax", "in an offer", /^400 .*workspace.size.*67108864/, async (listingBytes) => {
    using from = await sender();
    expect(await from.give(["a"], { listingBytes })).toMatchObject({ files: 1 });
  });
  bound("handoffBytesMax", "of files that repeat one blob", /over the limit of 8589934592 bytes/, async (size) => {
    using from = await sender();
    const chunk = from.hold("x".repeat(MiB));
    const gibibyte = { size: 1024 * MiB, chunks: times(1024, () => chunk) };
    const files = [...times(Math.floor(size / gibibyte.size), () => gibibyte), ...times(size % MiB, () => "y")];
    expect(await from.give(files)).toMatchObject({ bytes: size, moved_blobs: 1 });
  });

  /** How many blobs each request asks for, after the listing's. */
  async function batchesFor(files: string[]): Promise<number[]> {
    using from = await sender();
    expect(await from.give(files)).toMatchObject({ files: files.length, moved_blobs: files.length });
    return from.batches.slice(1).map(({ length }) => length);
  }
  test("handoffBatchBlobsMax: that many, one more, and ten times as many", async () => {
    const size = limits.handoffBatchBlobsMax;
    for (const batches of [[size], [size, 1], times(10, () => size)])
      expect(await batchesFor(named(batches.reduce((sum, each) => sum + each)))).toEqual(batches);
  });
  test("handoffBatchBytesMax: that many, one more, and ten times as many", async () => {
    const count = limits.handoffBatchBytesMax / MiB;
    const mebibytes = (length: number) => named(length).map((name) => name.padEnd(MiB));
    expect(await batchesFor(mebibytes(count))).toEqual([count]);
    expect(await batchesFor([...mebibytes(count), "x"])).toEqual([count, 1]);
    expect(await batchesFor(mebibytes(10 * count))).toEqual(times(10, () => count));
  });

  test("handoffPullsAtOnceMax: one more is refused while they last", async () => {
    const { promise, resolve } = Promise.withResolvers<void>();
    using from = await sender({ before: (what) => what === "blobs" && promise });
    const pulls = times(limits.handoffPullsAtOnceMax, () => from.give(["a"]));
    await until(() => from.visits.filter(({ url }) => url === "/blobs").length === pulls.length);
    await expect(from.give(["a"])).rejects.toThrow(/^429 4 handoffs are being pulled/);
    resolve();
    await Promise.all(pulls);
    await from.give(["a"]);
  });

  edge("handoffsComparedMax", "of which the oldest has the blob", async (size, isPast) => {
    using from = await sender();
    for (const content of named(size)) await from.give([content]);
    expect(await from.give(["n0"])).toMatchObject({ moved_blobs: isPast ? 1 : 0 });
  });
  edge(
    "handoffKeptMs",
    "the same file comes again",
    async (ms, isPast) => {
      using from = await sender();
      await from.give(["a"]);
      await using _ = await ahead(ms);
      expect(await from.give(["a"], { lastsMs: ms + 10 * minute })).toMatchObject({ moved_blobs: isPast ? 1 : 0 });
    },
    { at: limits.handoffKeptMs - 2 * minute, step: 2 * minute },
  );

  bound(
    "clockSkewMs",
    "of a sender whose offer has the longest life",
    /lasts for more than 86400 seconds/,
    async (ms) => {
      using from = await sender();
      await from.give(["a"], { lastsMs: limits.offerLifeMsMax + ms });
    },
    aroundSkew,
  );
  bound(
    "clockSkewMs",
    "of an installation that has written a session's log",
    /dated in the future/,
    async (ms) => {
      async function exported(): Promise<Buffer> {
        await using _ = await ahead(ms);
        const { id } = await api.holder.session();
        return Buffer.from(await (await api.fetch("GET", `/drover/v1/sessions/${id}/export`)).arrayBuffer());
      }
      await api.post("/drover/v1/session_imports", await exported());
    },
    aroundSkew,
  );
});

describe("a sender", () => {
  const recipient = signingKeyOf(randomBytes(32));
  async function offering(command: string, from = rig): Promise<Json> {
    const session = await from.session(steps(bash(command)));
    await session.turn();
    return new Api(from).post(`/drover/v1/sessions/${session.id}/offers`, { recipient: recipient.publicKey.kid });
  }
  /** `aheadMs` is of the recipient's clock. */
  async function pulling({ offer }: Json, digests: string[], aheadMs = 0): Promise<number> {
    const claims: Json = { ...decodeJwt(offer), sender: await idOf(rig) };
    const now = Date.now() + aheadMs;
    using _ = vi.spyOn(Date, "now").mockReturnValueOnce(now);
    const headers = { authorization: `Bearer ${await signProof(recipient, claims)}` };
    const response = await api.fetch("POST", new URL(claims.blobs_url).pathname, { digests }, headers);
    return (await filesOf(Buffer.from(await response.arrayBuffer()))).size;
  }
  const a = digestOf("a\n");

  bound("handoffBatchBlobsMax", "that are asked of it", /^400 digests: .*5000/, async (size) =>
    expect(
      await pulling(
        await offering("echo a >a"),
        times(size, () => a),
      ),
    ).toBe(1),
  );
  bound("handoffBatchBytesMax", "that are asked of it", /^413 Ask for 16777216 bytes/, async (size) => {
    const texts = [...named(Math.floor(size / MiB)).map((name) => name.padEnd(MiB)), ...times(size % MiB, () => "x")];
    const offer = await offering(`for n in {0..15}; do printf %-${MiB}s n$n >$n; done; printf x >x`);
    expect(
      await pulling(
        offer,
        texts.map((text) => digestOf(text)),
      ),
    ).toBe(texts.length);
  });
  test("handoffListingBytesMax: a workspace with a longer listing is not offered", async () => {
    expect(await offering("touch {1..20}", hasty)).toMatchObject({ files: 20 });
    await expect(offering("touch {1..200}", hasty)).rejects.toThrow(/^400 .*too many files to be handed over/);
  });
  bound(
    "offerLifeMs",
    "by default",
    /^403 The offer expired/,
    async (ms) => {
      const offer = await offering("echo a >a");
      await using _ = await ahead(ms);
      await pulling(offer, [a], ms);
    },
    { at: limits.offerLifeMs - minute, step: minute + 1000 },
  );
  bound(
    "clockSkewMs",
    "ahead of its recipient",
    /^403 There is no such offer/,
    async (ms) => pulling(await offering("echo a >a"), [a], -ms),
    aroundSkew,
  );

  test.concurrent("handoffStockMs: its trees are read again only after a pause", async () => {
    const { id, offer } = await offering("echo a >a");
    const blobs = folderBlobs(join(rig.server.data, "blobs"));
    const store = await Store.open(openSqlite(join(rig.server.data, "drover.sqlite")), blobs);
    await using _ = { [Symbol.asyncDispose]: () => store.close() };
    const read = vi.spyOn(blobs, "get");
    const record: Json = await findHandoff(store, "default", id);
    const hasRead: boolean[] = [];
    for (const pauseMs of [0, limits.handoffStockMs / 6, limits.handoffStockMs + 1000]) {
      await setTimeout(pauseMs);
      read.mockClear();
      await buffer(await bundleOfBlobs(store, record, [(decodeJwt(offer) as Json).trees.workspace.digest]));
      hasRead.push(read.mock.calls.length > 0);
    }
    expect(hasRead).toEqual([true, false, true]);
  });

  /** The late side would be in time for each of the other two limits. */
  describe.concurrent.each([
    ["handoffKeysMs", "keys", [2000, 1], [limits.handoffKeysMs + 5000, 1]],
    ["handoffBatchMs", "blobs", [2000, 1], [lowered.handoffBatchMs + 2000, 1]],
    ["handoffPullMs", "blobs", [1000, 3], [1000, lowered.handoffPullMs / 1000 + 2]],
  ])("that is slow", (limit, slow, inTime, late) => {
    async function giving([waitMs, files]: number[]): Promise<Json> {
      using from = await sender({ to: hasty, before: (what) => what === slow && setTimeout(waitMs) });
      return await from.give(named(files));
    }
    test(`${limit}: in time`, async () => expect(await giving(inTime)).toMatchObject({ moved_blobs: inTime[1] }));
    test(`${limit}: late`, () => expect(giving(late)).rejects.toThrow(/could not be pulled.*timeout/));
  });
});

describe("a workspace that comes back from a remote agent", () => {
  async function returning(files: number, failures: number): Promise<Json> {
    using from = await sender();
    using shearer = await peer(finishing("done"));
    const offer = await from.offer(named(files));
    const params = { recipient: from.id, accepts: "workspace", return_url: `${shearer.origin}/return` };
    shearer.card.capabilities = { extensions: [{ uri: handoffExtension, params }] };
    shearer.meddle = ({ url }, response) =>
      url === "/return" && (failures-- > 0 ? response.sendStatus(500) : response.json({ offer }));
    const session = await rig.session(steps(shear()), withPeer(shearer, { handoff: "workspace" }));
    return outcomesOf(await session.turn())[0].workspace;
  }
  edge("handoffAttempts", "of which the last works", async (size, isPast) =>
    expect(await returning(1, size - 1)).toMatchObject(
      isPast ? { problem: "it answered with HTTP 500" } : { written: 1 },
    ),
  );
  edge("handoffPathsShown", "and all are written", async (size) =>
    expect(await returning(size, 0)).toEqual({ written: size, removed: 0, paths: named(limits.handoffPathsShown) }),
  );
});

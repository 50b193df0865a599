/** @module-tag slow */
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { s3Blobs } from "../../src/blobs/s3/blobs.ts";
import { limits } from "../../src/protocol/limits.ts";
import { lowering } from "../support/lowered.ts";
import { onLoopback } from "../support/network.ts";
import { until } from "../support/processes.ts";
import { edge, named } from "./support.ts";

const folder = ["tenant", "sessions", "sesn_1"] as const;
const hour = 3_600_000;
const around = (size: number) => [size, size + 1, 10 * size];
const listing = (keys: string[] = []) =>
  `<ListBucketResult>${keys.map((key) => `<Contents><Key>${key}</Key></Contents>`).join("")}</ListBucketResult>`;

type Answer = (response: ServerResponse, key: string, count: number) => unknown;

/** A server whose answers a test makes up. A probe is a listing, and so goes to `list`. */
async function bucket(answer: Answer, list: Answer = (response) => response.end(listing())) {
  const seen = { keys: [] as string[], listings: 0 };
  const server = await onLoopback(
    createServer(({ url = "" }, response) => {
      const key = url.replace(/.*\/|\?.*/g, "");
      if (url.includes("list-type")) list(response, key, ++seen.listings);
      else answer(response, key, seen.keys.push(key));
    }),
  );
  const env = { AWS_ACCESS_KEY_ID: "id", AWS_SECRET_ACCESS_KEY: "secret" };
  const blobs = s3Blobs(
    { bucket: "bucket", prefix: "" },
    { ...env, AWS_ENDPOINT_URL: `http://127.0.0.1:${server.port}` },
  );
  return { ...server, seen, blobs, read: (key = "k") => blobs.get(folder, key).then(String, String) };
}

/** Answers nothing until so many requests are open, and then waits a little for any that should not come. */
function holding(atOnce: number) {
  const open = { now: 0, most: 0 };
  const full = Promise.withResolvers<void>();
  const released = full.promise.then(() => setTimeout(200));
  const answer: Answer = async (response, key) => {
    open.most = Math.max(open.most, ++open.now);
    if (open.now === atOnce) full.resolve();
    await released;
    open.now--;
    response.end(key);
  };
  return { open, answer };
}

const failing: Answer = (response) => response.writeHead(503).end("<Error><Code>SlowDown</Code></Error>");

test.for(around(limits.s3RequestsAtOnceMax))("s3RequestsAtOnceMax: %i reads each get their own", async (count) => {
  using _ = lowering({ s3SilenceMs: hour });
  const { open, answer } = holding(limits.s3RequestsAtOnceMax);
  using s3 = await bucket(answer);
  expect(await Promise.all(named(count).map((key) => s3.read(key)))).toEqual(named(count));
  expect([open.most, s3.seen.keys.length]).toEqual([limits.s3RequestsAtOnceMax, count]);
});

test.for(around(limits.s3RemovalsAtOnceMax))("s3RemovalsAtOnceMax: %i keys are each removed once", async (count) => {
  using _ = lowering({ s3SilenceMs: hour });
  const { open, answer } = holding(limits.s3RemovalsAtOnceMax);
  using s3 = await bucket(answer, (response) => response.end(listing(named(count))));
  await s3.blobs.removeFolder(folder);
  expect([open.most, s3.seen.keys.toSorted()]).toEqual([limits.s3RemovalsAtOnceMax, named(count).toSorted()]);
});

test("s3RequestsWaitingMax: so many wait their turn, and the next is refused", async () => {
  using _ = lowering({ s3SilenceMs: hour, s3RequestMs: hour });
  using s3 = await bucket((response, key) => response.end(key));
  const taken = named(limits.s3RequestsAtOnceMax + limits.s3RequestsWaitingMax);
  const read = await Promise.all([...taken, "more"].map((key) => s3.read(key)));
  expect(read).toEqual([...taken, expect.stringContaining("too many requests are waiting")]);
});

edge("s3TriesMax", "a request that needs more tries fails", async (needed, isPast) => {
  using s3 = await bucket((response, key, count) =>
    count < needed ? failing(response, key, count) : response.end(key),
  );
  expect(await s3.read()).toMatch(isPast ? /answered 503 SlowDown/ : /^k$/);
  expect(s3.seen.keys).toHaveLength(limits.s3TriesMax);
});

test("s3RetryMs: the wait is at least half of it, and then doubles", async () => {
  const times: number[] = [];
  using s3 = await bucket((...given) => times.push(performance.now()) && failing(...given));
  await s3.read();
  expect(times[1] - times[0]).toBeGreaterThan(limits.s3RetryMs / 2 - 2);
  expect(times[2] - times[1]).toBeGreaterThan(limits.s3RetryMs - 2);
});

test("s3SilenceMs: a reply may pause for less, and is asked for again after more", async () => {
  const tries = [limits.s3SilenceMs / 3, limits.s3SilenceMs * 2].map(async (pauseMs) => {
    using s3 = await bucket(async (response, _, count) => {
      response.write("wh");
      await setTimeout(count === 1 ? pauseMs : 0, undefined, { ref: false });
      response.end("ole");
    });
    return [await s3.read(), s3.seen.keys.length];
  });
  expect(await Promise.all(tries)).toEqual([
    ["whole", 1],
    ["whole", 2],
  ]);
});

test("s3RequestMs: a reply that trickles for longer fails, and so does what has waited behind it", async () => {
  using _ = lowering({ s3RequestMs: 6000, s3RequestsAtOnceMax: 1, s3SilenceMs: hour });
  using s3 = await bucket(async (response, key) => {
    for (let left = Number(key); left > 0 && !response.destroyed; left--) await setTimeout(100, response.write("."));
    response.end();
  });
  expect(await s3.read("5")).toBe(".....");
  expect(await Promise.all([s3.read("200"), s3.read("1")])).toEqual([
    expect.stringContaining("it took too long"),
    expect.stringMatching(/took too long|does not answer/),
  ]);
});

/** One that is known to be out, and that now works again but for what `probe` does. */
async function afterOutage(probe: Answer) {
  const s3 = await bucket(
    (response, key, count) => (count > limits.s3TriesMax ? response.end(key) : failing(response, key, count)),
    probe,
  );
  await s3.read();
  return s3;
}

test("s3GlanceMs: a new request goes on if the probe is answered within it, and otherwise fails", async () => {
  using _ = lowering({ s3ProbeMs: hour, s3SilenceMs: hour });
  const probe = Promise.withResolvers<ServerResponse>();
  using s3 = await afterOutage(probe.resolve);
  expect(await s3.read()).toContain("the server does not answer");
  using __ = lowering({ s3GlanceMs: 60_000 });
  const reading = s3.read();
  (await setTimeout(1000, await probe.promise)).end(listing());
  expect([await reading, s3.seen.listings]).toEqual(["k", 1]);
});

test("s3ProbeMs: a probe that is not answered is given up, and the next one ends the outage", async () => {
  using _ = lowering({ s3SilenceMs: hour, s3GlanceMs: 10 });
  const first = Promise.withResolvers<ServerResponse>();
  using s3 = await afterOutage((response, _, count) =>
    count === 1 ? first.resolve(response) : response.end(listing()),
  );
  const start = performance.now();
  await Promise.all([s3.read(), first.promise.then((response) => once(response, "close"))]);
  expect(performance.now() - start).toBeGreaterThan(limits.s3ProbeMs * 0.9);
  await until(async () => (await s3.read()) === "k");
});

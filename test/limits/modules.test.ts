import { once } from "node:events";
import { writeFileSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, test } from "vitest";
import { ArchiveCheck } from "../../src/blobs/archives/check.ts";
import { handTokenOf } from "../../src/config/hands.ts";
import { loadConfig } from "../../src/config/load.ts";
import { receiveLines } from "../../src/net/lines.ts";
import { environmentCreate } from "../../src/protocol/environment.ts";
import { limits } from "../../src/protocol/limits.ts";
import { Slots } from "../../src/protocol/slots.ts";
import { clip, isLonger } from "../../src/protocol/text.ts";
import { traceContextIn } from "../../src/protocol/trace-context.ts";
import { marksFrom } from "../../src/protocol/trust.ts";
import { scratchFolder } from "../support/processes.ts";
import { bound, edge, type Limit, named, ofBytes, slow } from "./support.ts";

/** Limits that need no server, or that one could reach only with more than a test should ask of it. */

test.each(["x", "é", "羊", "🐑"])("%s is one character, as it is to a schema", (character) => {
  expect([3, 4].map((count) => isLonger(character.repeat(count), 3))).toEqual([false, true]);
  expect(clip(`x${character.repeat(3)}`, 3)).toBe(`x${character.repeat(2)}…`);
});

describe("drover.yaml", () => {
  function load(content: string) {
    const file = join(scratchFolder(), "drover.yaml");
    writeFileSync(file, content);
    return loadConfig(file, "", {});
  }
  const hook = (name: string, more = {}) => ({ name, url: "http://127.0.0.1:9", points: ["user_input"], ...more });
  const keys: [Limit, key: string, configOf: (size: number) => object, at?: number][] = [
    ["turnsAtOnceMax", "running_max", (running_max) => ({ turns: { running_max } })],
    ["turnsWaitingMax", "waiting_max", (waiting_max) => ({ turns: { waiting_max } })],
    ["drainMsMax", "drain_seconds", (drain_seconds) => ({ node: { drain_seconds } }), limits.drainMsMax / 1000],
    ["interceptorsMax", "added", (size) => ({ interceptors: { added: named(size).map((name) => hook(name)) } })],
    ["interceptorMsMax", "timeout_ms", (timeout_ms) => ({ interceptors: { added: [hook("a", { timeout_ms })] } })],
  ];
  for (const [limit, key, configOf, at] of keys) {
    const attempt = async (size: number) =>
      expect((await load(JSON.stringify(configOf(size)))).config).toMatchObject(configOf(size));
    bound(limit, key, new RegExp(`${key}: Too big`), attempt, { at });
  }
  bound("yamlBytesMax", "with a comment", /larger than 4 MiB/, (size) => load(`#${ofBytes(size - 1)}`), slow);
  bound(
    "handTokenCharsMin",
    "the variable",
    /at least 32/,
    async (size) => handTokenOf({ DROVER_HAND_TOKEN: "x".repeat(size) }),
    { step: -1 },
  );
});

describe("an environment", () => {
  const parse = async (more: object) => expect(environmentCreate.parse({ name: "a", ...more })).toMatchObject(more);
  bound("packagesMax", "of one manager", /<=256/, (size) =>
    parse({ config: { type: "cloud", packages: { npm: named(size) } } }),
  );
  bound("volumesPerSandboxMax", "its mounts", /<=8/, (size) =>
    parse({ drover: { volumes: named(size).map((name) => ({ name })) } }),
  );
});

describe("tracestate", () => {
  const kept = (members: string[]) => {
    const traceparent = `00-${"1".repeat(32)}-${"1".repeat(16)}-01`;
    return traceContextIn({ traceparent, tracestate: members.join() })?.tracestate?.split(",");
  };
  edge("tracestateMembersMax", "the last are dropped", async (size) => {
    expect(kept(named(size).map((name) => `${name}=v`))).toHaveLength(limits.tracestateMembersMax);
  });
  edge("tracestateCharsMax", "a member is kept whole or not at all", async (size, isPast) => {
    expect(kept(["a=".padEnd(256, "v"), "b=".padEnd(size - 257, "v")])).toHaveLength(isPast ? 1 : 2);
  });
});

describe("an archive", () => {
  async function admitting(count: number, pathOf: (index: number) => string, size = 0) {
    const check = new ArchiveCheck({
      bytesMax: limits.imageUnpackedBytesMax,
      entriesMax: limits.archiveEntriesMax,
      holds: "root",
    });
    for (let index = 0; index < count; index++)
      check.admit({ path: pathOf(index), type: "file", target: "", size, mode: 0o644, mtime: 0 });
  }
  bound("imageUnpackedBytesMax", "of one file", /34359738368 bytes unpacked/, (size) => admitting(1, String, size));
  bound("archiveEntriesMax", "in one folder", /1000000 entries/, (size) => admitting(size, String), slow);
});

edge("markCharsMax", "is cut", async (size) => {
  expect(marksFrom("host", "x".repeat(size - "host:".length))[0]).toHaveLength(limits.markCharsMax);
});

bound("slotsPerServerFactor", "tenants with one slot each", /Too many/, async (size) => {
  const slots = new Slots(1, "images are being imported");
  for (const tenant of named(size)) slots.take(tenant);
});

edge(
  "handMessageBytesMax",
  "of one line",
  async (size, isPast) => {
    const socket = new PassThrough();
    const received: unknown[] = [];
    receiveLines(socket as unknown as Socket, (message) => received.push(message));
    await once(socket.end(`"${ofBytes(size - 2)}"\n`), "close");
    expect(received.length).toBe(isPast ? 0 : 1);
  },
  slow,
);

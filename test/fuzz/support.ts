import assert from "node:assert";
import { networkInterfaces } from "node:os";
import * as fc from "fast-check";
import { findProgram } from "../../src/host/programs.ts";
import { cleanEnv, launch, scratchFolder } from "../support/processes.ts";

const { FUZZ_SEED = "1", FUZZ_TIMES = "1" } = process.env;

/** `FUZZ_TIMES=100` tries a hundred times as many cases, and `FUZZ_SEED` tries others. */
export const runs = (usually: number) => ({ seed: Number(FUZZ_SEED), numRuns: usually * Number(FUZZ_TIMES) });

/** Runs a script where the only network is a loopback of its own, so no address that it makes up leads anywhere. */
export function inOwnNetwork(script: string, ...args: string[]) {
  const bwrap = findProgram("bwrap", process.env) ?? "bwrap";
  const home = scratchFolder();
  const env = cleanEnv(home, { FUZZ_SEED, FUZZ_TIMES, DROVER_TEST_TMP: process.env.DROVER_TEST_TMP });
  const flags = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  return launch(bwrap, [...flags, process.execPath, script, ...args], { cwd: home, env }).ended;
}

/** For such a script, before it does anything. */
export function requireOwnNetwork(): void {
  assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "this must run in a network namespace of its own");
}

/** Cuts bytes into pieces of these sizes, over and over. */
export function cut(bytes: Buffer, sizes: readonly number[]): Buffer[] {
  const pieces: Buffer[] = [];
  for (let at = 0; at < bytes.length; at += pieces.at(-1).length)
    pieces.push(bytes.subarray(at, at + sizes[pieces.length % sizes.length]));
  return pieces;
}

export const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 10, max: 3000 })), {
  minLength: 1,
  maxLength: 5,
});

/** Evenly spread. fast-check's own numbers crowd at the ends of their range. */
export const place = fc.noBias(fc.nat(1_000_003));

const oddBytes = fc.oneof(
  fc.uint8Array({ minLength: 1, maxLength: 4 }).map((bytes) => Buffer.from(bytes)),
  fc
    .constantFrom("\0", "\xff\xff\xff\xff", "\x80", "0", "7777", "-1", " ", "\n", "\r\n", "/", "..", '"')
    .map((text) => Buffer.from(text, "latin1")),
);

/** A few changes to bytes, whatever their length. */
export const damage = fc.array(
  fc.record({ how: fc.constantFrom("overwrite", "overwrite", "insert", "remove", "repeat", "end"), place, oddBytes }),
  { minLength: 1, maxLength: 3 },
);

export function damaged(whole: Buffer, changes: readonly { how: string; place: number; oddBytes: Buffer }[]): Buffer {
  return changes.reduce((bytes, { how, place, oddBytes }) => {
    const at = place % (bytes.length + 1);
    const rest = {
      overwrite: [oddBytes, bytes.subarray(at + oddBytes.length)],
      insert: [oddBytes, bytes.subarray(at)],
      remove: [bytes.subarray(at + oddBytes.length)],
      repeat: [bytes.subarray(at >> 1)],
      end: [],
    }[how];
    return Buffer.concat([bytes.subarray(0, at), ...rest]);
  }, whole);
}

/** Git's packets for these lines, and a flush. */
export function packets(lines: readonly string[]): Buffer {
  const sized = lines.map((line) => (Buffer.byteLength(line) + 4).toString(16).padStart(4, "0") + line);
  return Buffer.from(`${sized.join("")}0000`);
}

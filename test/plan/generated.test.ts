import { compileFunction } from "node:vm";
import { expect, test } from "vitest";
import type { Call } from "../../src/plan/calls.ts";
import { Run } from "../../src/plan/run.ts";
import { clean } from "../../src/protocol/provenance.ts";
import { answer, isMarked, type Played, parsed, play } from "./host.ts";
import { generate, secretPair, seeds } from "./programs.ts";

const asJson = (value: unknown) => JSON.parse(JSON.stringify(value) ?? "null");

function inNode(source: string, secret: unknown) {
  const calls: unknown[] = [];
  const tool = (name: string) => (given: unknown) => {
    const input = asJson(given ?? {});
    calls.push({ name, input });
    return asJson(answer(name, input, secret));
  };
  const tools = Object.fromEntries(["read", "echo", "check", "see"].map((name) => [name, tool(name)]));
  const parallel = (branches: (() => unknown)[]) => {
    const errors: unknown[] = [];
    const results = branches.map((branch) => {
      try {
        return branch();
      } catch (error) {
        return errors.push(error);
      }
    });
    if (errors.length > 0) throw errors[0];
    return results;
  };
  const phase = (_name: string, body: () => unknown) => body();
  const run = compileFunction(`"use strict"; ${source}`, ["tools", "parallel", "phase"]);
  try {
    return { calls, value: asJson(run(tools, parallel, phase)) };
  } catch (error) {
    return { calls, error: error instanceof Error ? error.name : "other" };
  }
}

test("generated plans give Node's own results and make the same calls", () => {
  let returned = 0;
  const all = seeds(400);
  for (const seed of all) {
    const source = generate(seed);
    const secret = secretPair[seed % 2];
    const { ending, calls } = play(source, { secret });
    const ours = {
      calls: calls.map(({ name, input }) => ({ name, input })),
      ...(ending.ok ? { value: ending.value } : { error: /^\w*Error/.exec(ending.message)?.[0] ?? "other" }),
    };
    // As text, so that the order of keys counts.
    expect(JSON.stringify(ours), `seed ${seed}\n${source}\n`).toBe(JSON.stringify(inNode(source, secret)));
    if (ending.ok) returned++;
  }
  expect(returned / all.length).toBeGreaterThan(0.8);
});

/** All of a run that claims to owe nothing to untrusted content. */
function unmarked({ calls, ending }: Played): string[] {
  const shown = ({ name, input, arguments: provenances }: Call) => {
    const args = Object.entries(provenances).map(([key, from]) => [key, isMarked(from) ? "marked" : [input[key]]]);
    return JSON.stringify([name, args]);
  };
  const result = ending.ok ? [JSON.stringify(isMarked(ending.provenance) ? "marked" : [ending.value])] : [];
  return [...calls.filter(({ control }) => !isMarked(control)).map(shown), ...result];
}

test.each([false, true])("no value derived from an untrusted one loses its mark (racing branches: %s)", (races) => {
  let telling = 0;
  const all = seeds(300);
  for (const seed of all) {
    const source = generate(seed, { races });
    const plan = parsed(source);
    const [one, other] = secretPair.map((secret) => play(plan, { secret })) as [Played, Played];
    const [first, second] = [unmarked(one), unmarked(other)];
    // How far a run gets before it dies, and the order of calls across branches, are not covered.
    const died = !one.ending.ok || !other.ending.ok;
    if (died && races) continue;
    if (died) first.length = second.length = Math.min(first.length, second.length);
    expect(races ? first.sort() : first, `seed ${seed}\n${source}\n`).toEqual(races ? second.sort() : second);
    const [last, otherLast] = [one.calls.at(-1), other.calls.at(-1)];
    const differs = JSON.stringify(last?.input) !== JSON.stringify(otherLast?.input);
    if (differs && !Object.values(last?.arguments ?? {}).every(isMarked)) telling++;
  }
  // Marking everything, or a secret that changes nothing, would pass the rest.
  expect(telling / all.length).toBeGreaterThan(0.1);
});

test("a run does the same whatever its slices, and again when its outcomes are replayed", () => {
  for (const seed of seeds(60)) {
    const plan = parsed(generate(seed, { races: true }));
    const first = play(plan, { secret: secretPair[1] });
    expect(play(plan, { secret: secretPair[1], slice: 1 + (seed % 7) }), `seed ${seed}`).toEqual(first);

    const run = new Run(plan, { input: null, provenance: clean, at: 0 });
    for (const [index, outcome] of asJson(first.outcomes)) {
      while (run.advance(50) === "busy");
      run.settle(index, outcome);
    }
    while (run.advance(50) === "busy");
    expect([run.takeEvents(), run.ending, run.steps], `seed ${seed}`).toEqual([
      first.events,
      first.ending,
      first.steps,
    ]);
  }
});

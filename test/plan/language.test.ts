import { describe, expect, test } from "vitest";
import { parsePlan } from "../../src/plan/parse.ts";
import { Run } from "../../src/plan/run.ts";
import { limits } from "../../src/protocol/limits.ts";
import { clean } from "../../src/protocol/provenance.ts";
import { callsIn, failureOf, parsed, play, resultOf } from "./host.ts";

const started = (source: string) => new Run(parsed(source), { input: null, provenance: clean, at: 0 });
const done = (value: unknown) => ({ ok: true, value, provenance: clean, at: 0 }) as const;

function untilWaiting(run: Run) {
  while (run.advance() === "busy");
  return callsIn(run.takeEvents());
}

test("a plan can come in a Markdown fence, and keeps its lines", () => {
  expect(resultOf("```js\nreturn `a`;\n```\n")).toBe("a");
  expect(parsePlan("\n```javascript\nvar a\n```")).toMatchObject({ problem: { line: 3, column: 1 } });
});

describe("a source is refused, with its line and column,", () => {
  test.each([
    ["let a = ;", 9, "Syntax error"],
    ["var a", 1, "`var`"],
    ["return /a/", 8, "Regular expressions"],
    ["class A {}", 1, "Classes"],
    ["return this", 8, "`this`"],
    ["return { get a() {} }", 10, "Getters"],
    ["function* a() {}", 1, "Generators"],
    ["const a = async () => 1", 11, "parallel"],
    ["await sleep(1)", 1, "parallel"],
    ["() => await sleep(1)", 7, "parallel"],
    ["Promise.all([])", 1, "parallel"],
    ["tools.search({}).then((found) => found)", 18, "parallel"],
    ["return input.text.match('a')", 19, "`match` is not supported"],
    ["console.log(1)", 1, "Return what"],
    ["web_fetch({})", 1, "`tools.web_fetch`"],
    ["function main() { return tools.search({}) }", 1, "Nothing calls"],
    ["(input) => tools.search(input)", 1, "Nothing calls"],
    ["for (const a in {});", 1, "Object.keys"],
    ["a: for (;;);", 1, "Labels"],
    ["import('node:fs')", 1, "Modules"],
    ["return 1n", 8, "BigInt"],
    ["return [1, , 2]", 8, "Holes"],
    ["String`a`", 1, "Tagged"],
    ["return new Date()", 8, "isoTime"],
    ["return [] instanceof Array", 8, "instanceof Error"],
    ["return Math.random()", 8, "replayed"],
    ["if (false) missing()", 12, "`missing` is not defined"],
    ["{ let a } return a", 18, "`a` is not defined"],
    ["const a = 1; [a] = [2]", 15, "constant"],
    ["input = 1", 1, "built in"],
    ["function a() {} function a() {}", 26, "declared"],
    ["return tools", 8, "not a value"],
    ["tools[input]()", 7, "named in the source"],
    ["[1].map(tools.search)", 9, "can only be called"],
    ["phase(input, () => 1)", 1, "literal name"],
    ...[
      "eval",
      "Function",
      "globalThis",
      "process",
      "require",
      "arguments",
      "Object.prototype",
      "Math.constructor",
    ].map((name) => [`return ${name}`, 8, `\`${name}\` is not defined`] as const),
  ])("for %s", (source, column, words) => {
    const problem = { line: 2, column, message: expect.stringContaining(words) };
    expect(parsePlan(`// A plan\n${source}`)).toEqual({ ok: false, problem });
    expect(parsePlan(`\uFEFF// A plan\r\n${source}\r\n`)).toEqual({ ok: false, problem });
  });

  test.each(["(", "[", "{", "!", "a => ", "1 + ", "2 ** ", "new ", "`${", "if (1) ", "1 ? 1 : ", "({a:"])(
    "for %s nested without end",
    (opening) => {
      const problem = { line: 1, message: expect.stringContaining("nested more than") };
      expect(parsePlan(`${opening.repeat(10_000)}1`)).toMatchObject({ problem });
    },
  );

  test("for a chain, a pattern, a length or an analysis past its limit", () => {
    const messageFor = (source: string) => {
      const result = parsePlan(source);
      return result.ok || result.problem.message;
    };
    expect(messageFor(`input${".a".repeat(40_000)}`)).toContain("nested more than");
    expect(messageFor(`let ${"[".repeat(40_000)}`)).toContain("nested more than");
    expect(messageFor(" ".repeat(limits.planSourceCharsMax + 1))).toContain("longer than");
  });

  test("planAnalysisStepsMax: values are followed through 350 variables that each wait for the next, and not 400", () => {
    const parsedChain = (length: number) => {
      const names = Array.from({ length }, (_, index) => `a${index}`);
      const chain = names.map((name, index) => `${name} = ${names[index + 1] ?? "[]"};`);
      return parsePlan(`let ${names.join()}; ${chain.join("")}`);
    };
    expect([parsedChain(350).ok, parsedChain(400)]).toMatchObject([
      true,
      { problem: { message: expect.stringContaining("too intricate") } },
    ]);
  });
});

test("no host object or prototype is reachable", () => {
  const source = `
    const values = [{}, [], "a", 1, true, () => 1, String, new Error("a"), input, JSON.parse("{}"), tools.echo({ value: {} })];
    const keys = ["constructor", "__proto__", "prototype", "toString", "call", "stack", "type", "fields", "items", "node"];
    return values.flatMap((value) => keys.filter((key) => value[key] !== undefined));`;
  expect(resultOf(source, { input: {} })).toEqual([]);
  expect(failureOf('"a"["constructor"]("return process")').message).toContain("`constructor` is not a function");

  const { calls, ending } = play(`
    const a = { __proto__: { polluted: 1 } }, b = JSON.parse('{"__proto__": {"polluted": 2}}'), c = {};
    c["__proto__"] = { polluted: 3 };
    tools.see(a);
    return [a.polluted, b.polluted, c.polluted, { ...b }, { toJSON: () => 1, toString: () => "a" } + ""];`);
  expect(JSON.stringify(calls[0]?.input)).toBe('{"__proto__":{"polluted":1}}');
  expect(JSON.stringify(ending.ok && ending.value)).toBe(
    '[null,null,null,{"__proto__":{"polluted":2}},"[object Object]"]',
  );
  expect({}).not.toHaveProperty("polluted");
});

describe("effects", () => {
  test("each is a call of its kind", () => {
    const { calls } = play(`tools["a-b"]({ a: [1], b: undefined }); tools.agent();
      agent("writer", "Write", { schema: { type: "object" } }); agent({ system: "Be brief" }, "Write");
      extract("text", { type: "string" }, "The title"); sleep(5); ask("Send?", { options: ["yes"], timeout_ms: 9 });`);
    expect(calls.map(({ index, kind, name, input, line }) => [index, kind, name, input, line])).toEqual([
      [0, "tool", "a-b", { a: [1] }, 1],
      [1, "tool", "agent", {}, 1],
      [2, "agent", "agent", { agent: "writer", prompt: "Write", schema: { type: "object" } }, 2],
      [3, "agent", "agent", { agent: { system: "Be brief" }, prompt: "Write" }, 2],
      [4, "extract", "extract", { data: "text", schema: { type: "string" }, instruction: "The title" }, 3],
      [5, "sleep", "sleep", { ms: 5 }, 3],
      [6, "ask", "ask", { question: "Send?", options: ["yes"], timeout_ms: 9 }, 3],
    ]);
  });

  test.each([
    ["tools.a(1)", "one object"],
    ["sleep(-1)", "not negative"],
    ['agent("a")', "prompt"],
    ['extract("a")', "schema"],
    ['ask("a", { timeout: 1 })', "no keys but options and timeout_ms"],
    ["parallel([1])", "array of functions"],
  ])("%s is an error that names the cause", (source, words) => {
    expect(failureOf(`\n ${source}`)).toMatchObject({ line: 2, column: 2, message: expect.stringContaining(words) });
  });

  test("one that fails can be caught and tried again, also in a callback", () => {
    const source = `return [1, 2].map((value) => {
      for (let n = 0; ; n++) try { return tools.check({ ok: n === value, value: n }); } catch (error) { tools.see({ text: error.message }); }
    })`;
    const { ending, calls } = play(source);
    expect(ending).toMatchObject({ value: [1, 2] });
    expect(calls.flatMap(({ input }) => input.text ?? [])).toEqual(["refused 0", "refused 0", "refused 1"]);
  });

  test("branches advance independently, and their results keep their order", () => {
    const run = started("return parallel([() => tools.slow(), () => tools.first() + tools.second()])");
    expect(untilWaiting(run).map(({ name }) => name)).toEqual(["slow", "first"]);
    run.settle(1, done(1));
    expect(untilWaiting(run)).toMatchObject([{ index: 2, name: "second" }]);
    expect(() => run.settle(1, done(1))).toThrow("call 1 is not open");
    run.settle(2, done(2));
    run.settle(0, done("slow"));
    untilWaiting(run);
    expect(run.ending).toMatchObject({ value: ["slow", 3] });
  });

  test("a branch's failure is thrown once all have ended", () => {
    const source = `try { parallel([() => { sleep(5); throw "a"; }, () => { throw "b"; }, () => sleep(9)]); }
      catch (thrown) { return [thrown, now(), parallel([])]; }`;
    expect(resultOf(source)).toEqual(["a", 9, []]);
  });

  test("planOpenCallsMax: calls past the bound wait their turn, also in nested branches", () => {
    const source = `const each = (length, act) => parallel(Array.from({ length }, (_, n) => () => act(n)));
      return each(70, (a) => each(2, (b) => tools.echo({ value: 2 * a + b }))).flat();`;
    expect(untilWaiting(started(source))).toHaveLength(limits.planOpenCallsMax);
    expect(resultOf(source)).toEqual(Array.from({ length: 140 }, (_, n) => n));
  });

  test("phases are listed, and entering and leaving are reported", () => {
    const plan = parsed(`phase("Gather", () => { phase("Read", () => tools.b()); parallel([() => tools.a()]); });
      phase("Read", () => tools.check());`);
    expect(plan).toMatchObject({ phases: ["Gather", "Read"] });
    expect(play(plan).events.map((event) => (event.type === "call" ? event.call.phase : Object.values(event)))).toEqual(
      [
        ["phase_entered", "Gather"],
        ["phase_entered", "Read"],
        "Read",
        ["phase_left", "Read", true],
        "Gather",
        ["phase_left", "Gather", true],
        ["phase_entered", "Read"],
        "Read",
        ["phase_left", "Read", false],
      ],
    );
  });
});

test.each([
  ["2026-03-01", "2026-03-01T00:00:00.000Z"],
  ["2026-03-01T10:20", "2026-03-01T10:20:00.000Z"],
  ["2026-03-01 10:20:30.45678+05:30", "2026-03-01T04:50:30.456Z"],
  ["Sun, 01 Mar 2026 10:20:30 GMT", "2026-03-01T10:20:30.000Z"],
  [" 1 March 26 23:20 EST ", "2026-03-02T04:20:00.000Z"],
  ["Sun, 1 Mar 2026 10:20:30 -0130 (NST)", "2026-03-01T11:50:30.000Z"],
  ...["2026-02-30", "2026-13-01", "2026-03-01T25:00Z", "1 Foo 2026", "1 Mar 2026 10:20 XYZ", "3/1/2026", ""].map(
    (text) => [text, null],
  ),
])("Date.parse reads %j as %s", (input, time) => {
  expect(resultOf("const ms = Date.parse(input); return isNaN(ms) ? null : isoTime(ms)", { input })).toBe(time);
});

describe("limits", () => {
  const shared = "let a = [1]; for (let n = 0; n < 50; n++) a = [a, a];";
  const cyclic = "const a = []; a.push(a);";

  test.each([
    ["planStepsMax", "for (;;);"],
    ["planStepsMax", 'const a = "a".repeat(1e6); a.lastIndexOf("a".repeat(1e5) + "b")'],
    ["planItemsMax", "let a = []; for (let n = 0; n < 50; n++) a = [a, a]; a.flat(Infinity)"],
    ["planMemoryBytesMax", 'const all = []; for (;;) all.push("a".repeat(1e6))'],
    ["planMemoryBytesMax", "const a = Array.from({ length: 1e4 }); for (;;) a.slice()"],
    ["planTextCharsMax", 'let a = "a"; for (;;) a += a'],
    ["planTextCharsMax", '"a".repeat(1e12)'],
    ["planTextCharsMax", '"a".padStart(1e12)'],
    ["planTextCharsMax", 'Array.from({ length: 1e4 }).join("a".repeat(1e6))'],
    ["planTextCharsMax", 'const a = "a".repeat(1e4); a.replaceAll("a", a)'],
    ["planTextCharsMax", 'const a = "a".repeat(1e6); tools.see({ a: [a, a, a, a, a] })'],
    ["planItemsMax", "Array.from({ length: 1e12 })"],
    ["planItemsMax", "[][1e9] = 1"],
    ["planItemsMax", "let a = [1]; for (;;) a = [...a, ...a]"],
    ["planItemsMax", '"a".repeat(1e6).split("")'],
    ["planItemsMax", `${shared} JSON.stringify(a)`],
    ["planItemsMax", `${shared} a.flat(Infinity)`],
    ["planItemsMax", `${shared} a.join()`],
    ["planKeyCharsMax", '({ ["a".repeat(1e5)]: 1 })'],
    ["planKeyCharsMax", '"a".localeCompare("\\u0301\\u0323".repeat(5e4))'],
    ["jsonDepthMax", `${cyclic} JSON.stringify(a)`],
    ["jsonDepthMax", `${cyclic} a.join()`],
    ["jsonDepthMax", `${cyclic} a.flat(Infinity)`],
    ["jsonDepthMax", "const a = new Error(); a.message = a; String(a)"],
    ["planCallDepthMax", `const f = () => ${"[".repeat(100)}f()${"]".repeat(100)}; f()`],
    ["planCallDepthMax", "const f = () => parallel([f]); f()"],
    ["planCallsMax", "for (;;) sleep(0)"],
    ["planBranchesMax", "parallel(Array.from({ length: 1e4 + 1 }).fill(() => 1))"],
    ["planPhasesMax", 'for (;;) phase("a", () => 1)'],
  ])("%s ends a run past its catch and finally: %s", (limit, source) => {
    const { ending, calls } = play(`try {\n${source}\n} catch { tools.late(); } finally { tools.late(); }`);
    expect(ending).toMatchObject({ ok: false, line: 2, safeMessage: expect.stringContaining(`(${limit})`) });
    expect(calls.filter(({ name }) => name === "late")).toEqual([]);
  });

  test("they hold for the input, the result and a failure's message too", () => {
    expect(failureOf("", { input: "a".repeat(limits.planTextCharsMax + 1) }).message).toContain("planTextCharsMax");
    expect(failureOf(`${cyclic} return a`).message).toContain("jsonDepthMax");
    expect(failureOf('throw "a".repeat(1e5)').message).toHaveLength(limits.planMessageCharsMax);
  });

  test.each(["for (;;);", "const a = Array.from({ length: 200 }).fill(1); for (;;) a.sort()"])(
    "planSliceSteps: a slice of %s hands control back",
    (source) => {
      const run = started(source);
      expect([run.advance(), Math.floor(run.steps / 1000)]).toEqual(["busy", limits.planSliceSteps / 1000]);
      for (let slice = 1; slice <= 20; slice++) {
        const before = run.steps;
        expect(run.advance(1000)).toBe("busy");
        expect(run.steps - before).toBeLessThan(1200);
      }
    },
  );
});

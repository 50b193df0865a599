import * as fc from "fast-check";
import { expect, test } from "vitest";
import { arrayMethods } from "../../src/plan/builtins/arrays.ts";
import { constants } from "../../src/plan/builtins/globals.ts";
import { numberMethods, stringMethods } from "../../src/plan/builtins/strings.ts";
import { parsePlan } from "../../src/plan/parse.ts";
import { Run } from "../../src/plan/run.ts";
import { limits } from "../../src/protocol/limits.ts";
import { clean } from "../../src/protocol/provenance.ts";
import { untrusted } from "../plan/host.ts";
import { generate, secretPair } from "../plan/programs.ts";
import { place, runs } from "./support.ts";

/** test/plan shows that good plans give the right results. These are bad ones, which must not trouble the host. */
function fateOf(source: string): "refused" | "ran" {
  const parsed = parsePlan(source);
  if (!parsed.ok) {
    expect(parsed.problem.message).toMatch(/\w{2}/);
    expect(parsed.problem.line).toBeLessThanOrEqual(source.split(/[\n\r\u2028\u2029]/).length);
    return "refused";
  }
  const run = new Run(parsed.plan, { input: { text: "a", data: null }, provenance: clean, at: 0 });
  // One that is still busy after this many slices is on its way to the limit of steps.
  for (let slices = 0; slices < 50 && run.steps < 30_000 && run.advance() !== "ended"; slices++)
    for (const { call } of run.takeEvents())
      if (call) run.settle(call.index, { ok: true, value: secretPair[1], provenance: untrusted, at: slices });
  // It goes into the log.
  if (run.ending) expect(JSON.stringify(run.ending)).toMatch(/^\{"ok":/);
  return "ran";
}

const words = [
  ...`( ) [ ] { } , ; : . ?. ... => = += ??= ++ -- ** ! ? \` \${ " / // /* # @ \\ \\u0061 1n 0x 1e999 08`.split(" "),
  ..."let const var function function* async await yield class new this super import export return throw".split(" "),
  ..."try catch finally if else for of in while do switch case default break continue delete typeof void".split(" "),
  ..."with debugger arguments eval get set static null undefined __proto__ constructor length label:".split(" "),
  ..."tools input parallel phase sleep Math JSON Object Error v0 v4 secret".split(" "),
  "\n",
  "\u2028",
  "\ud800",
];

test("a plan with some words changed is refused with its place, or runs", async () => {
  const change = fc.record({ place, removed: fc.nat(2), put: fc.oneof(fc.constantFrom("", ...words), place) });
  const fates = [];
  const property = fc.property(place, fc.array(change, { minLength: 1, maxLength: 2 }), (seed, changes) => {
    const tokens = generate(seed, { races: true }).match(/\s*(\w+|"[^"]*"|=>|\S)/g);
    const wordFor = (put) => (typeof put === "string" ? ` ${put} ` : tokens[put % tokens.length]);
    for (const { place: at, removed, put } of changes) tokens.splice(at % tokens.length, removed, wordFor(put));
    fates.push(fateOf(tokens.join("")));
  });
  await fc.assert(property, runs(200));
  expect(new Set(fates)).toEqual(new Set(["refused", "ran"]));
});

const start = `let a = [3, [1], "b"], o = { k: a, length: 2 }, s = "ab", ring = [], f = (x) => x; ring.push(ring);`;
const values = [
  ..."a o s ring f input input.text null undefined true NaN Infinity (-Infinity) 0 (-0) (-1) 1.5 37 101 1e5 1e21".split(
    " ",
  ),
  ...`(2**32) (2**53) "" "__proto__" "constructor" "length" "toString" "%" "\\ud800" "$'" "[[1" [] ({}) Number`.split(
    " ",
  ),
  "tools.read()",
  'new Error("e")',
  "({ length: 1e9 })",
  "({ toString: f, valueOf: 1, toJSON: f })",
  'JSON.parse(\'{"__proto__":{"k":1}}\')',
  '"ab".repeat(20000)',
  "(() => a.push(a))",
  "(() => a.pop())",
  "(() => { throw ring; })",
];
const methods = [arrayMethods, stringMethods, numberMethods].flatMap((table) => [...table.keys()]);
const functions = [
  ...[...constants].flatMap(([name, { data }]) => (data?.type === "native" ? name : [])),
  ..."Array.from Object.keys Object.values Object.entries Object.fromEntries JSON.parse".split(" "),
  ..."tools.echo agent extract ask sleep parallel".split(" "),
];
/** Each `#` is an expression of any type. */
const forms = [
  ..."+ - * % ** << < == === && ?? in".split(" ").map((operator) => `(# ${operator} #)`),
  ..."(#)[#] (#)?.[#] (#)(#) [...#,#] ({...#,[#]:#}) `${#}` (-#) (typeof(#)) (a[#]=#) (o[#]+=#) (a.length=#)".split(
    " ",
  ),
  ..."f(...#) ((x,y)=>#) (([x,...y]=#)=>y)(#) (({k,...y})=>y)(#) (s=#) (delete(o[#])) phase('p',#)".split(" "),
  "(() => { for (const x of #) a.push(#); })()",
  "(() => { try { throw #; } catch (e) { return e; } finally { #; } })()",
];

test("any built-in on any values gives a result or an error of the plan's own", async () => {
  const pick = (items: string[]) => fc.noBias(fc.constantFrom(...items));
  const { expression } = fc.letrec<{ expression: string }>((tie) => {
    const args = fc.array(tie("expression"), { maxLength: 3 });
    const receiver = fc.oneof(pick(["a", "s", "ring", "37"]), tie("expression"));
    return {
      expression: fc.oneof(
        { maxDepth: 3, depthSize: "small" },
        pick(values),
        fc.tuple(receiver, pick(methods), args).map(([of, name, given]) => `(${of}).${name}(${given.join()})`),
        fc.tuple(pick(functions), args).map(([name, given]) => `${name}(${given.join()})`),
        fc
          .tuple(pick(forms), fc.array(tie("expression"), { minLength: 3, maxLength: 3 }))
          .map(([form, [...parts]]) => form.replaceAll("#", () => `(${parts.pop()})`)),
      ),
    };
  });
  const fates = [];
  const property = fc.property(fc.array(expression, { maxLength: 4 }), expression, (tried, last) => {
    fates.push(fateOf(`${start} ${tried.map((each) => `try { s = ${each}; } catch {}`).join("\n")} return ${last};`));
  });
  await fc.assert(property, runs(200));
  expect(fates.filter((fate) => fate === "ran").length / fates.length).toBeGreaterThan(0.5);
});

test("nothing nests or chains deeply enough to exhaust the host's stack", async () => {
  const shapes =
    "(#) [#] ({a:#}) `${#}` !# -(#) f(#) #+1 1**# #.k #?.k #[0] #() a?#:1 a?1:# s=# #,1 #??1 x=># new(#) #``"
      .split(" ")
      .concat("new #", "typeof #", "[...#]", "(x=#)=>1", "function(){return #}", "class extends #{}");
  const blocks = ["{#}", "if(a)#", "if(s)1;else #", "for(const x of a)#", "try{#}finally{}", "switch(1){case 1:#}"];
  const depth = fc.oneof(fc.nat(2 * limits.planNestingMax), fc.nat(30_000));
  const nest = (shape: string, times: number, core: string) => {
    const [before, after] = shape.split("#");
    const fitting = Math.min(times, Math.floor(limits.planSourceCharsMax / 2.1 / (shape.length - 1)));
    return before.repeat(fitting) + core + after.repeat(fitting);
  };
  const layers = fc.tuple(fc.constantFrom(...shapes), depth, fc.constantFrom(...blocks), fc.oneof(fc.nat(1), depth));
  const property = fc.property(layers, ([shape, times, block, blockTimes]) => {
    fateOf(start + nest(block, blockTimes, `return ${nest(shape, times, "a")};`));
  });
  await fc.assert(property, runs(40));
});

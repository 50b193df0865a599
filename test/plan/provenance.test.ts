import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import type { Call } from "../../src/plan/calls.ts";
import { Run } from "../../src/plan/run.ts";
import { clean } from "../../src/protocol/provenance.ts";
import { callsIn, failureOf, isMarked, parsed, play, untrusted } from "./host.ts";

const secrets = [false, true];

/** What is marked in each call to `send`, for each value of `secret`. */
const markedIn = (source: string) =>
  secrets.map((secret) =>
    play(`const secret = tools.read(); ${source}`, { secret, input: { to: "a@example.com", urls: ["a", "b"] } })
      .calls.filter(({ name }) => name === "send")
      .map((call) => (isMarked(call.control) ? "control" : markedArguments(call).join())),
  );

const markedArguments = (call: Call) =>
  Object.entries(call.arguments).flatMap(([key, from]) => (isMarked(from) ? key : []));

test.each([
  ["data", "x = `${extract(secret, {})}`"],
  ["a branch, taken or not", "if (secret) x = 1"],
  ["a function that might have been called", "const set = () => { x = 1; }; secret && set()"],
  ["which function is called", "[() => { x = 1; }, () => {}][Number(secret)]()"],
  ["an alias that might have been changed", "x = []; const box = { x }; if (secret) box.x.push(1)"],
  ["which container is changed", "x = []; (secret ? x : []).push(1)"],
  ["a container that a built-in passed on", "x = []; Object.values({ x }).forEach((y) => secret && y.push(1))"],
  ["a container that was thrown", "x = []; try { throw x; } catch (y) { if (secret) y.push(1); }"],
  ["an alias under another key", "x = []; const box = {}; box['a' + 'b'] = x; if (secret) ({ ...box }).ab.push(1)"],
  ["a key", "x = {}; x[secret] = 1; x = x.true"],
  ["order", "x = [1, 2]; x.sort((a, b) => (secret ? a - b : b - a)); x = x[0]"],
  ["an early return", "(() => { if (secret) return; x = 1; })()"],
  ["a break", "for (const a of [1]) { if (secret) break; x = 1; }"],
  ["a continue", "for (const a of [1]) { if (secret) continue; x = 1; }"],
  ["a return that a break skips", "(() => { for (;;) { if (secret) break; return; } x = 1; })()"],
  ["a throw", "const check = () => { if (secret) throw 1; }; try { check(); x = 1; } catch {}"],
  ["an error", "const y = secret ? null : {}; try { y.a; x = 1; } catch {}"],
  ["an effect's failure", "try { tools.check({ ok: secret }); x = 1; } catch {}"],
  ["a handler that throws", "try { try { tools.check({ ok: secret }); } catch { throw 1; } x = 1; } catch {}"],
  ["a default", "const [y = (x = 1)] = [secret || undefined]"],
  ["an optional call", "(secret ? [] : null)?.push(x = 1)"],
  ["time", "sleep(Number(secret)); x = now()"],
  ["a race", "parallel([() => { if (secret) sleep(9); x = 1; }, () => { sleep(5); x = 2; }])"],
])("a mark flows through %s, and no further", (_way, source) => {
  expect(markedIn(`let x = 0; ${source}; tools.send({ to: input.to, x });`)).toEqual([["x"], ["x"]]);
});

test("a branch that fails tells the others nothing unmarked", () => {
  const source = `let x = 0;
    parallel([() => { if (secret) throw 1; x = 1; }, () => tools.send({ x })]);`;
  expect(markedIn(source)).toEqual([["x"], ["x"]]);
});

test("a race over what one branch made and handed to another is marked", () => {
  const source = `let shared;
    parallel([
      () => { const own = []; shared = own; sleep(2); sleep(tools.read() ? 1 : 9); own.push(1); },
      () => { const held = shared; sleep(5); tools.send({ x: held.length }); },
    ]);`;
  const lengths = secrets.map((secret) => {
    const call = play(source, { secret }).calls.find(({ name }) => name === "send");
    return call && [call.input.x, markedArguments(call)];
  });
  expect(lengths).toEqual([
    [0, ["x"]],
    [1, ["x"]],
  ]);
});

test.each([
  "if (secret) tools.send({}); else tools.send({})",
  "if (secret === 1) return; tools.send({})",
  "tools.send(secret ? {} : { to: input.to })",
  "try { tools.read(); tools.send({}); } catch {}",
])("the control of a call is marked in: %s", (source) => {
  expect(markedIn(source)).toEqual([["control"], ["control"]]);
});

test.each([
  "const all = []; for (const url of input.urls) all.push(tools.send({ url }), tools.read());",
  "let all = []; for (const url of input.urls) all = all.concat(tools.send({ url }), tools.read());",
  "input.urls.filter((url) => { tools.send({ url }); return tools.read(); });",
  "parallel(input.urls.map((url) => () => { const args = {}; tools.read(); args.url = url; tools.send(args); }));",
  "for (const url of input.urls) try { tools.send({ url }); tools.read(); } catch { continue; }",
  "for (const url of input.urls) { tools.send({ url }); if (secret) continue; }",
  `const pages = parallel(input.urls.map((url) => () => ({ ...tools.echo({ value: { items: [secret] } }), url })));
    for (const page of pages) page.items.sort();
    for (const url of input.urls) tools.send({ url });`,
  "if (secret === 1) throw new Error(); input.urls.forEach((url) => tools.send({ url }));",
])("calls stay clean in: %s", (source) => {
  expect(markedIn(source)).toEqual(secrets.map(() => ["", ""]));
});

test("a digest marks its body, and leaves the address and the fetches clean", () => {
  const source = `const items = [], seen = {};
    for (const url of input.urls) {
      tools.send({ url });
      for (const item of tools.echo({ value: [{ title: secret }] })) {
        if (seen[item.title]) continue;
        seen[item.title] = true;
        item.source = url;
        items.push(item);
      }
    }
    items.sort((a, b) => a.title - b.title);
    const body = items.map(({ title, source }) => \`\${title} (\${source})\`).join();
    try { tools.send({ to: input.to, body: \`News: \${body}\` }); } catch {}`;
  expect(markedIn(source)).toEqual(secrets.map(() => ["", "", "body"]));
});

test("the manual's plan runs, and marks only the mail's body", () => {
  const manual = readFileSync(new URL("../../docs/plan-language.md", import.meta.url), "utf8");
  const plan = parsed(/```js\n(.*?)```/s.exec(manual)?.[1] ?? "");
  const at = Date.UTC(2026, 2, 2);
  const run = new Run(plan, { input: { urls: ["a"], to: "a@example.com" }, provenance: clean, at });
  const items = [
    { title: "New", time: "Sun, 01 Mar 2026 10:20:00 GMT" },
    { title: "Stale", time: "2026-02-01" },
  ];
  for (const [index, value] of ["A page", { items }].entries()) {
    run.advance();
    run.settle(index, { ok: true, value, provenance: index === 0 ? untrusted : clean, at });
  }
  run.advance();
  expect(callsIn(run.takeEvents()).at(-1)).toMatchObject({
    input: { to: "a@example.com", body: "New (2026-03-01T10:20:00.000Z)" },
    arguments: { to: clean, body: untrusted },
    control: clean,
  });
});

test("marks add up, and readers narrow", () => {
  const provenanceOf = ({ name }: Call) => ({ marks: [`tool:${name}`], readers: ["owner", name] });
  const { calls, ending } = play(
    "const a = tools.a(), b = tools.b(); tools.c({ a, both: [a, b], none: 1 }); return b",
    {
      provenanceOf,
    },
  );
  expect(calls[2]?.arguments).toEqual({
    a: { marks: ["tool:a"], readers: ["owner", "a"] },
    both: { marks: ["tool:a", "tool:b"], readers: ["owner"] },
    none: { marks: [], readers: null },
  });
  expect(ending.provenance).toEqual({ marks: ["tool:b"], readers: ["owner", "b"] });
});

test("the input has the provenance that it was given", () => {
  const run = new Run(parsed("return input.a"), { input: { a: 1 }, provenance: untrusted, at: 0 });
  expect([run.advance(), run.ending]).toEqual(["ended", { ok: true, value: 1, provenance: untrusted }]);
});

test.each([
  ["throw new Error(secret)", "depends on untrusted content"],
  ["throw { secret }", "depends on untrusted content"],
  ["const e = new Error('a'); e.name = secret; throw e", "depends on untrusted content"],
  ["const f = (s) => { if (s === secret) throw s; f(s + 'Z'); }; f('')", "depends on untrusted content"],
  ["tools.check({ value: secret })", "The call to check failed."],
  ["JSON.parse(secret)", "not JSON"],
  ["({})[secret]()", "not a function"],
  ["null[secret]", "Cannot read a property of null"],
  ["if (secret) throw new Error('No items')", "No items"],
])("the safe message of `%s` holds no untrusted text", (source, words) => {
  const { safeMessage, provenance } = failureOf(`const secret = tools.read(); ${source}`, { secret: "ZZZ" });
  expect(safeMessage).toContain(words);
  expect(safeMessage).not.toContain("Z");
  expect(provenance).toEqual(untrusted);
});

test("a failure that owes nothing to untrusted content is told in full", () => {
  expect(failureOf("tools.read();\n  tools.check({ value: 1 })")).toMatchObject({
    line: 2,
    column: 3,
    message: "Error: refused 1",
    safeMessage: "Error: refused 1",
  });
});

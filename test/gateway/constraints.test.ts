import { execFileSync } from "node:child_process";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { commandViolation } from "../../src/policy/commands.ts";
import { violationOf } from "../../src/policy/constraints.ts";
import { inputProblem } from "../../src/policy/schema.ts";
import { matches } from "../../src/protocol/text.ts";
import { builtIn } from "../../src/session/tools/tool.ts";
import { anyAgent } from "../support/sessions.ts";

const state = {
  settings: { agent: anyAgent(), owner: { end_user: "u1" }, metadata: {} },
  exposure: { marks: [], private: [] },
};
const foreign = {
  name: "t",
  runner: "http",
  input_schema: { properties: { a: {}, b: { items: { properties: { c: {} } } } } },
};
const violation = (constraint, input, tool = foreign) => violationOf(constraint, { state, tool, input });

describe("domains", () => {
  const constraint = { type: "domains", argument: "a", allowed: ["Example.com", "*.example.org"] };
  test.each([
    "https://example.com",
    "HTTP://EXAMPLE.COM:8080/x?y=@other.test",
    "https://a.b.example.org/",
    "example.com",
    "first.last+tag@example.com",
    "Front Desk <desk@example.com>, b@mail.example.org",
    [["a@example.com", "b@example.com"]],
  ])("%j is inside", async (a) => expect(await violation(constraint, { a })).toBeUndefined());

  test.each([
    "https://example.org",
    "https://example.com.other.test",
    "https://notexample.com",
    "https://example.com@other.test",
    "https://example.com\\@other.test",
    "https://example.com/ https://other.test",
    "ftp://example.com",
    "//other.test/example.com",
    "a@example.com, b@other.test",
    "a@example.com b@other.test",
    "a@example.com\nBcc: b@other.test",
    "a%other.test@example.com",
    "b@other.test <a@example.com>",
    [["a@example.com", "b@other.test"]],
    7,
    { host: "example.com" },
  ])("%j is not", async (a) => expect((await violation(constraint, { a })).reason).toMatch(/^a: /));

  test("an argument can lie inside lists, and one that the tool lacks is an error", async () => {
    const nested = { ...constraint, argument: "b.c" };
    expect(await violation(nested, { b: [{ c: "example.com" }, {}] })).toBeUndefined();
    expect(await violation(nested, { b: [{ c: "example.com" }, { c: "other.test" }] })).toBeDefined();
    expect(await violation(nested, { b: "other.test" })).toBeDefined();
    expect(await violation({ ...constraint, argument: "b.d" }, {})).toMatchObject({ isError: true });
  });
});

describe("paths", () => {
  const constraint = { type: "paths", roots: ["/workspace/docs"] };
  const ours = (name) => ({ ...builtIn(name), runner: "sandbox" });
  test.each([
    ["read", { file_path: "docs/a.md" }, true],
    ["read", { file_path: "/workspace/src/../docs/a.md" }, true],
    ["read", { file_path: "docs/../a.md" }, false],
    ["write", { file_path: "/workspace/docs2/a.md" }, false],
    ["grep", { pattern: "..", path: "docs" }, true],
    ["grep", { pattern: "x" }, false],
    ["glob", { pattern: "**/*.{md,txt}", path: "docs" }, true],
    ["glob", { pattern: "../*", path: "docs" }, false],
    ["glob", { pattern: "{/etc,x}/*", path: "docs" }, false],
    ["glob", { pattern: ".?/*", path: "docs" }, false],
  ])("%s %j: %s", async (name, input, isInside) => {
    expect(!(await violation(constraint, input, ours(name)))).toBe(isInside);
  });

  test("another tool's path must be absolute and plain", async () => {
    const paths = ["/workspace/docs/a", "docs/a", "/workspace/docs/..\\a", "/workspace/docs/%2e%2e/a"];
    const found = await Promise.all(paths.map((a) => violation({ ...constraint, argument: "a" }, { a })));
    expect(found.map((each) => !each)).toEqual([true, false, false, false]);
  });
});

describe("commands", () => {
  const allowed = ["git *", "ls", "npm run test"];
  test.each([
    "git status",
    "  git commit -m 'a; b' && ls\n",
    'git log --format="%h (%s)" | git stripspace',
    "n'p'm run test",
  ])("%j is on the list", (command) => expect(commandViolation(command, allowed)).toBeUndefined());

  test.each([
    "git status; touch m",
    "git status $(touch m)",
    'git status "`touch m`"',
    "git status\ntouch m",
    "git status & touch m",
    "git status > m",
    "git status <(touch m)",
    "GIT_PAGER=x git log",
    "gitk",
    "ls -l",
    "npm run test2",
    "git status #'\ntouch m\n#'",
    "git 'unclosed",
  ])("%j is not", (command) => expect(commandViolation(command, allowed)).toMatch(/The allowed commands are/));

  test("real bash runs nothing else for any text that passes", async () => {
    const piece = fc.constantFrom(
      "ok",
      "ok ",
      "no",
      " ",
      ";",
      "\n",
      "&&",
      "||",
      "|",
      "&",
      "'",
      '"',
      "\\",
      "$",
      "(",
      ")",
      "`",
      "#",
      "=",
      "{",
      "}",
    );
    const texts = await fc.sample(
      fc.array(piece, { maxLength: 8 }).map((pieces) => `ok ${pieces.join("")}`),
      { numRuns: 5000, seed: 1 },
    );
    const passed = [...new Set(texts)].filter((text) => !commandViolation(text, ["ok *"]));
    expect(passed.length).toBeGreaterThan(100);
    const script = `ok() { :; }; command_not_found_handle() { echo "$1" >&3; }; exec 3>&1; PATH=/nowhere
      for text; do (eval "$text") 2>/dev/null; done; exit 0`;
    expect(execFileSync("bash", ["-c", script, "-", ...passed, "control"], { encoding: "utf8" })).toBe("control\n");
  });
});

describe("conditions", () => {
  const holds = (cel, input) => violation({ type: "condition", cel, otherwise: "ask" }, input);
  test("see the input and the session", async () => {
    const cel = "input.amount <= 100 && input.to.all(t, t == session.end_user) && size(session.marks) == 0";
    expect(await holds(cel, { amount: 100, to: ["u1"] })).toBeUndefined();
    expect(await holds(cel, { amount: 100.5, to: ["u1"] })).toEqual({
      reason: expect.stringContaining("does not hold"),
    });
  });

  test.each([
    ["input.amount < 5", {}],
    ["input.amount < 5", { amount: "1" }],
    ["input.amount", { amount: 1 }],
    ["input.amount < 5", { amount: { $typeName: "google.protobuf.DoubleValue", value: 1 } }],
  ])("%s is an error for %j", async (cel, input) => expect(await holds(cel, input)).toMatchObject({ isError: true }));
});

describe("schemas", () => {
  const of = (property, more = {}) => ({ type: "object", properties: { a: property }, ...more });
  test.each([
    [of({ type: "integer" }), { a: 1.5 }, "a: must be integer"],
    [of({ enum: ["x"] }), { a: "y" }, 'a: must be equal to one of the allowed values (["x"])'],
    [of({}, { additionalProperties: false }), { b: 1 }, 'input: must NOT have additional properties ("b")'],
    [of({}, { required: ["toString"] }), {}, "input: must have required property 'toString'"],
    [of({ pattern: "^(a+)+$" }), { a: `${"a".repeat(5000)}!` }, 'a: must match pattern "^(a+)+$"'],
    [of({ pattern: "^(?!x)" }), { a: "x" }, undefined],
    [
      of({ uniqueItems: true }),
      {
        a: [
          { x: 1, y: 2 },
          { y: 2, x: 1 },
        ],
      },
      "a: must not hold an item twice",
    ],
    [
      of({ items: [{ type: "string" }] }, { $schema: "http://json-schema.org/draft-07/schema#" }),
      { a: [1] },
      "a.0: must be string",
    ],
    [of({ type: "string" }, { $async: true }), { a: 1 }, "a: must be string"],
  ])("case %#", async (schema, input, problem) => expect(await inputProblem(schema, input)).toBe(problem));

  test("one whose references multiply is given up on", async () => {
    const twice = (n) => ({ allOf: [0, 1].map(() => ({ $ref: `#/$defs/${n + 1}` })) });
    const $defs = Object.fromEntries(
      Array.from({ length: 61 }, (_, n) => [n, n < 60 ? twice(n) : { type: "integer" }]),
    );
    expect(await inputProblem(of({ $ref: "#/$defs/0" }, { $defs }), { a: 1 })).toMatch(/cannot be used: .*timed out/);
  });
});

test("a pattern matches as the regular expression that it stands for", async () => {
  const word = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  await fc.assert(
    fc.property(
      word("a", "b", "*"),
      word("a", "b"),
      (pattern, text) => matches(pattern, text) === new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(text),
    ),
    { seed: 1, numRuns: 3000 },
  );
});

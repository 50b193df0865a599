import * as fc from "fast-check";
import { expect, test } from "vitest";
import { byAgeQuery, encodeCursor } from "../../src/api/query.ts";
import { parseTime } from "../../src/plan/builtins/time.ts";
import { commandViolation } from "../../src/policy/commands.ts";
import { expressionProblem, nextFiring } from "../../src/protocol/cron.ts";
import { parseBoundedJson } from "../../src/protocol/json.ts";
import { limits } from "../../src/protocol/limits.ts";
import { traceContextIn } from "../../src/protocol/trace-context.ts";
import { damage, damaged, runs } from "./support.ts";

const textOf = (units: string[], maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength });
const spoilt = (text: string, changes) => damaged(Buffer.from(text), changes).toString();

test("a cron line is refused by name, or fires at a whole minute that is still to come", async () => {
  const good = fc.constantFrom("*", "1", "2", "*/2", "1-5", "1,7", "2-6/3");
  const odd = textOf([..."0123*/-,L#".split(""), "29", "31", "feb", "sun", "9".repeat(400), "__proto__", "٣"], 4);
  const line = fc.array(fc.oneof({ arbitrary: good, weight: 4 }, odd), { minLength: 5, maxLength: 5 });
  const zone = fc.constantFrom("UTC", "Australia/Lord_Howe", "America/Havana");
  const property = fc.property(line, zone, fc.nat(4e9), (fields, timezone, seconds) => {
    const expression = fields.join(" ");
    const problem = expressionProblem(expression);
    if (problem) return /^the (minute|hour|day|month)|^names a date/.test(problem);
    const next = nextFiring({ expression, timezone }, seconds * 1000);
    expect([next > seconds * 1000, next % 60_000]).toEqual([true, 0]);
  });
  await fc.assert(property, runs(200));
});

test("a damaged cursor is refused by name, or is one that could have been made", async () => {
  const page = { order: "desc", created_at: 1, id: "agent_1", back: false };
  const property = fc.property(damage, fc.boolean(), (changes, isInside) => {
    const inside = Buffer.from(spoilt(JSON.stringify(page), changes)).toString("base64url");
    const { data, error } = byAgeQuery.safeParse({ page: isInside ? inside : spoilt(encodeCursor(page), changes) });
    if (error) expect(error.issues).toMatchObject([{ message: "is not a cursor of this listing" }]);
    else expect(byAgeQuery.parse({ page: encodeCursor(data.page) }).page).toEqual(data.page);
  });
  await fc.assert(property, runs(300));
});

test("JSON is refused for its depth exactly when it is too deep, whatever its strings hold", async () => {
  const keys = fc.array(fc.option(textOf('[]{}",\\a'.split(""), 4)), { minLength: 60, maxLength: 68 });
  const property = fc.property(keys, (levels) => {
    const value = levels.reduce((inner, key) => (key ? { [key]: inner } : [inner]), 1);
    const parse = () => parseBoundedJson(JSON.stringify(value));
    if (levels.length > limits.jsonDepthMax) expect(parse).toThrow("nested more than");
    else expect(parse()).toEqual(value);
  });
  await fc.assert(property, runs(50));
});

test("no text that a list of commands lets through holds, outside quotes, what bash would expand or redirect", async () => {
  const rest = textOf([..." a'\"\\$`;|&<>(){}#!\n\r".split(""), "ls", "rm", "&&"], 8);
  const property = fc.property(rest, (text) => {
    if (commandViolation(`ls ${text}`, ["ls *"])) return;
    const bare = `ls ${text}`.replace(/'[^']*'|"[^"$`\\]*"/g, (quoted) =>
      /^.(ls)?.$/.test(quoted) ? quoted.slice(1, -1) : "q",
    );
    for (const command of bare.split(/&&|[;|\n]/)) expect(command).toMatch(/^ *(ls( [\w ]*)?)?$/);
  });
  await fc.assert(property, runs(1000));
});

test("a time is read as the host reads it, and a damaged one is a time or NaN", async () => {
  const date = fc.date({ min: new Date("1000-01-01"), max: new Date("9999-01-01"), noInvalidDate: true });
  const property = fc.property(date, damage, (at, changes) => {
    for (const text of [at.toISOString(), at.toUTCString()]) {
      expect(parseTime(text)).toBe(Date.parse(text));
      expect(parseTime(spoilt(text, changes))).toSatisfy((ms) => Number.isNaN(ms) || Number.isInteger(ms));
    }
  });
  await fc.assert(property, runs(200));
});

test("what is kept of a damaged trace context is fit to send on", async () => {
  const [parent, state] = [`00-${"a".repeat(32)}-${"b".repeat(16)}-01`, "one=1, two@x=a b,three=3"];
  const property = fc.property(damage, fc.boolean(), (changes, isParent) => {
    const given = { traceparent: isParent ? spoilt(parent, changes) : parent, tracestate: spoilt(state, changes) };
    const { traceparent = parent, tracestate = "" } = traceContextIn(given) ?? {};
    expect(`${traceparent} ${tracestate}`).toMatch(/^00-[\da-f]{32}-[\da-f]{16}-0[01] [ -~]*$/);
  });
  await fc.assert(property, runs(200));
});

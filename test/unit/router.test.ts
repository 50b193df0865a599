import { expect, test } from "vitest";
import { rank } from "../../src/models/router.ts";

const query = {
  model: "route",
  tenant: "t",
  sessionId: "s",
  agent: { id: "agent_1", name: "Coder" },
  metadata: { tier: "gold" },
  tokens: () => 500,
  hasMedia: false,
  previous: null,
  tried: [],
};

function ranking(rules, asked = {}, standings = {}, visionModel?) {
  const standing = (model) => ({ healthy: true, vision: true, fallbacks: [], ...standings[model] });
  return rank(
    { ...query, ...asked },
    { rules: rules.map((rule) => ({ sticky: true, ...rule })), standing, visionModel },
  );
}
const order = (...args) =>
  ranking(...args)
    .map(({ model }) => model)
    .join(" ");

test.each([
  [{ tenant: "t", agent: "Coder", metadata: { tier: "gold" }, min_tokens: 500, max_tokens: 500 }, "a"],
  [{ agent: "agent_1" }, "a"],
  [{ tenant: "other" }, "b"],
  [{ agent: "other" }, "b"],
  [{ metadata: { tier: "gold", more: "x" } }, "b"],
  [{ min_tokens: 501 }, "b"],
  [{ max_tokens: 499 }, "b"],
])("the conditions %j lead to %s", (when, model) => {
  expect(order([{ when, to: "a" }, { to: "b" }])).toBe(model);
});

test("a directed rule outranks stickiness, stickiness the policy, and the policy the split", () => {
  const among = { a: 1e9, b: 1, c: 1 };
  const standings = { a: { cost: 3, latencyMs: 2 }, b: { cost: 1, latencyMs: 3 }, c: { cost: 2, latencyMs: 1 } };
  expect(order([{ to: "a" }], { previous: "c" })).toBe("a");
  expect(order([{ among, prefer: "cost" }], { previous: "c" }, standings)).toBe("c b a");
  expect(order([{ among, prefer: "cost", sticky: false }], { previous: "c" }, standings)).toBe("b c a");
  expect(order([{ among, prefer: "latency" }], {}, standings)).toBe("c a b");
  expect(order([{ among }], {}, standings)).toMatch(/^a/);
});

test("the split follows the weights, and a weight of 0 is only a last resort", () => {
  const orders = Array.from({ length: 4000 }, (_, n) =>
    order([{ among: { off: 0, a: 3, b: 1 } }], { sessionId: `s${n}` }),
  );
  expect(new Set(orders)).toEqual(new Set(["a b off", "b a off"]));
  expect(orders.filter((each) => each[0] === "a").length / 4000).toBeCloseTo(0.75, 1);
});

test("fallbacks follow, and what is unhealthy or has just failed goes last, with the reason", () => {
  const standings = { a: { fallbacks: ["b"], healthy: false }, b: { fallbacks: ["c"] } };
  expect(order([{ to: "a" }], {}, standings)).toBe("b c a");
  expect(ranking([{ to: "a" }], { tried: ["b"] }, standings)[0]).toEqual({
    model: "c",
    why: ["fallback of b", "a is unhealthy", "b failed"],
  });
});

test("a request with images goes to a model that can see them", () => {
  const standings = { a: { vision: false } };
  expect(order([{ to: "a" }], { hasMedia: true }, standings, "eyes")).toBe("eyes a");
  expect(order([{ to: "a" }], {}, standings, "eyes")).toBe("a");
});

import { expect, test } from "vitest";
import { surplusOf } from "../../src/hand/layers.ts";
import { limits } from "../../src/protocol/limits.ts";
import { choose } from "../../src/sandboxes/hands/choice.ts";

const policy = { weakestDriver: "bubblewrap", requireQuotas: false };
const driver = (name, unavailable = null) => ({ name, isolation: name, unavailable, quotas: {} });
const hand = (key, more = {}) => ({
  key,
  state: "connected",
  labels: {},
  capacity: 10,
  drivers: [driver("bubblewrap"), driver("gvisor", "runsc is missing")],
  tools: [],
  ...more,
});
const chosen = (hands, { tools = [], ...options } = {}, placed = {}) => {
  const choice = choose(policy, hands, { options, tools }, new Map(Object.entries(placed)));
  return choice.key ?? choice.why;
};

test("a sandbox goes to the hand that fits and has the smallest share of its room taken", () => {
  const [plain, large] = [hand("plain"), hand("large", { capacity: 100 })];
  expect(chosen([plain, large], {}, { plain: 2, large: 10 })).toBe("large");
  expect(chosen([plain, large], {}, { plain: 2, large: 30 })).toBe("plain");
  const special = hand("special", { labels: { gpu: "a100" }, tools: [{ name: "plot" }], drivers: [driver("gvisor")] });
  for (const needs of [{}, { hand_labels: { gpu: "a100" } }, { tools: ["plot"] }])
    expect(chosen([plain, special], { driver: "gvisor", ...needs }, { special: 9 })).toBe("special");
  const equipped = hand("equipped", { drivers: [{ ...driver("bubblewrap"), shows_volumes: true }] });
  expect(chosen([plain, equipped], { volumes: [{ name: "data" }] }, { equipped: 9 })).toBe("equipped");
});

test("with no hand for it, the choice says why", () => {
  expect(chosen([])).toBe("no hand has joined");
  for (const state of ["draining", "unreachable", "lost", "left"])
    expect(chosen([hand("a", { state })])).toBe("every hand is away or draining");
  expect(chosen([hand("a")], {}, { a: 10 })).toBe("every hand that fits it is full");
  expect(chosen([hand("a")], { driver: "kata" })).toContain("there is no driver named kata");
  expect(chosen([hand("a", { labels: { gpu: "t4" } })], { hand_labels: { gpu: "a100" } })).toContain("gpu=a100");
  expect(chosen([hand("a")], { tools: ["plot"] })).toContain("offers the tool plot");
});

test("layerIdleMs, idleLayerBytesMax: a hand's idle layers are bounded in age and in size, and one in use is never removed", () => {
  const now = 10 * limits.layerUnusedMs;
  const copy = (folder, ageMs, share) => ({ folder, usedAt: now - ageMs, bytes: share * limits.idleLayerBytesMax });
  const idle = limits.layerIdleMs;
  const copies = [copy("older", idle + 1, 0.5), copy("used", idle - 1, 3), copy("newer", idle, 0.5)];
  expect(surplusOf(copies, now)).toEqual([]);
  expect(surplusOf([...copies, { ...copy("a byte", idle, 0), bytes: 1 }], now)).toEqual(["older"]);
  expect(surplusOf(copies, now + 1)).toEqual(["used", "newer", "older"]);
  expect(surplusOf([copy("small", idle, 0.1), copy("old", limits.layerUnusedMs, 0.1)], now)).toEqual(["old"]);
});

import { expect, test } from "vitest";
import { auditFactsOf, carriedAfter, nothingCarried } from "../../src/policy/audit-facts.ts";
import { auditConfig, noConduct, watch } from "../../src/policy/audit-rules.ts";

function derive(...facts) {
  let carried = nothingCarried;
  return facts.flatMap((fact, index) => {
    const derived = auditFactsOf(carried, fact);
    carried = carriedAfter(carried, { id: `entry_${index}`, thread: "sthr_1", fact });
    return derived;
  });
}

const reply = (more) => ({
  type: "model.replied",
  parts: [
    { type: "text", text: "CONTENT" },
    { type: "tool_call", id: "call", name: "bash", input: { command: "CONTENT" }, policy: "auto", ...more },
  ],
});
const result = { content: [{ type: "text", text: "CONTENT" }], is_error: true };

test("held writes, credentials, rulings, grants and suspensions reach the trail without their text", () => {
  const write = { method: "POST", url: "https://git.test/CONTENT", credential: "vcrd_1", refs: ["CONTENT"] };
  const request = { method: "POST", host: "git.test", port: 443, bytes: 5, credentials: ["vcrd_1"] };
  const egress = [request, request, { ...request, failure: "CONTENT" }];
  const facts = derive(
    reply({ runner: "sandbox", permission: "allow", rule: "auto", reason: "CONTENT" }),
    { type: "tool.started", call_id: "call" },
    { type: "tool.held", call_id: "call", write, reason: "CONTENT" },
    { type: "user.tool_confirmation", tool_use_id: "entry_2", result: "deny", deny_message: "CONTENT" },
    { type: "tool.deferred", call_id: "call", egress: [{ ...request, host: "first.test" }] },
    { type: "tool.finished", call_id: "call", runner: "sandbox", result, egress, marks: ["file:CONTENT"] },
    { type: "tools.listed", lists: { server: [{ name: "CONTENT" }] }, egress: [request] },
    { type: "interceptor.ruled", point: "after_tool", rule: "interceptor:secrets", action: "rewrite" },
    { type: "access.granted", grant: { type: "host", host: "docs.test" } },
    { type: "session.suspended", rule: "retries", reason: "CONTENT" },
    { type: "thread.stopped", stop: { reason: "failed", error: { kind: "blocked", message: "CONTENT" } } },
  );
  const call = { call_id: "call", tool: "bash" };
  expect(facts).toMatchObject([
    { type: "call.decided", ...call, rule: "auto" },
    { type: "call.held", ...call, host: "git.test", detail: { credentials: ["vcrd_1"] } },
    { type: "call.confirmed", ...call, outcome: "deny" },
    { type: "host.requested", ...call, host: "first.test" },
    {
      type: "host.requested",
      ...call,
      outcome: "succeeded",
      detail: { credentials: ["vcrd_1"], requests: 2, bytes: 10 },
    },
    { type: "host.requested", ...call, outcome: "failed" },
    { type: "call.finished", ...call, outcome: "failed", detail: { untrusted: true } },
    { type: "host.requested", host: "git.test" },
    { type: "interceptor.ruled", rule: "interceptor:secrets", outcome: "rewrite" },
    { type: "access.granted", host: "docs.test" },
    { type: "session.suspended", rule: "retries" },
    { type: "turn.stopped", detail: { error: "blocked" } },
  ]);
  expect(JSON.stringify(facts)).not.toContain("CONTENT");
});

test("a client's call that got no result may have run, unless it was never allowed", () => {
  const closed = { type: "tool.finished", call_id: "call", runner: "client", result };
  const outcomes = ["allow", "ask"].map((permission) => derive(reply({ permission }), closed).at(-1).outcome);
  expect(outcomes).toEqual(["unknown", "not_run"]);
});

/** The indexes of the facts at which a rule fires, with one fact a second. */
function firings(config, facts) {
  let conduct = noConduct;
  return facts.flatMap((fact, index) => {
    const watched = watch(conduct, fact, index * 1000, auditConfig.parse(config));
    conduct = watched.conduct;
    return watched.finding ? index : [];
  });
}

test("a run of denials ends with a call that runs, and malformed input is no part of it", () => {
  const denied = { type: "call.decided", outcome: "deny", rule: "constraint:paths" };
  const [ran, closed] = ["failed", "not_run"].map((outcome) => ({ type: "call.finished", outcome }));
  const facts = [
    denied,
    closed,
    ran,
    denied,
    closed,
    { ...denied, rule: "schema" },
    { ...closed, rule: "limit" },
    denied,
  ];
  expect(firings({ denials: { count: 2 } }, facts)).toEqual([6]);
  expect(firings({ denials: { count: 2, action: "off" } }, facts)).toEqual([]);
});

test("new hosts count only within the window, and each only once", () => {
  const facts = ["a", "a", "a", "b", "a", "a", "c", "d", "e"].map((host) => ({ type: "host.requested", host }));
  expect(firings({ new_hosts: { count: 2, window_seconds: 3 } }, facts)).toEqual([7]);
});

import { describe, expect, test } from "vitest";
import { call, obedient, shell } from "../support/obedient.ts";
import { until } from "../support/processes.ts";
import { customTool, ofType, resultsOf, sharedRig, toolset, typesOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { answer, confirm, httpTool, reachesLoopback, ruled, sharedWorld, stopOf, useOf, usesOf } from "./support.ts";

const rig = sharedRig(reachesLoopback);
const world = sharedWorld();
const allow = { permission_policy: { type: "always_allow" } };
const ask = { permission_policy: { type: "always_ask" } };
const post = { name: "post", input: { text: "hello" } };
const posting = (url, rules, more = {}) => ({
  agent: { tools: [], drover: { http_tools: [httpTool("post", url, { ...allow, rules, ...more })] } },
});
const idleFor = (session, cause) =>
  until(
    async () =>
      stopOf(await session.history())?.stop_reason.type === cause && (await session.retrieve()).status === "idle",
  );

async function resume(session) {
  expect((await session.drover("POST", "resume")).status).toBe(200);
  await idleFor(session, "end_turn");
}

describe("an agent whose rules could not work is refused", () => {
  const constrained = (name, constraint) => ({ tools: [ruled(name, { constraints: [constraint] })] });
  test.each([
    [constrained("bash", { type: "paths", roots: ["/"] }), /bash: constraints\[0\]: bash has no usual argument/],
    [constrained("write", { type: "paths", argument: "content", roots: ["/"] }), /path is its argument file_path/],
    [constrained("web_fetch", { type: "domains", argument: "uri", allowed: [] }), /web_fetch has no argument uri/],
    [constrained("bash", { type: "commands", allowed: ["git *; ls"] }), /one plain command/],
    [constrained("bash", { type: "condition", cel: "input.a <" }), /constraints\[0\]: .*expecting/],
    [constrained("bash", { type: "condition", cel: "input.a.all(x, input.a.all(y, x == y))" }), /none inside another/],
    [{ tools: [ruled("bash", { idempotent: true })] }, /only calls to functions, HTTP tools/],
    [{ tools: [ruled("bash", { limits: [{ per: "session" }] })] }, /needs calls or spacing_ms/],
    [
      { drover: { http_tools: [httpTool("t", "https://example.com", { rules: { attempts: 2 } })] } },
      /attempts needs idempotent/,
    ],
    [{ tools: [toolset], drover: { http_tools: [httpTool("bash", "https://example.com")] } }, /"bash" is used twice/],
    [
      { tools: [customTool("t", { input_schema: { type: "object", properties: { a: { type: "text" } } } })] },
      /input_schema of t/,
    ],
    [{ mcp_servers: [{ type: "url", name: "m", url: "https://example.com" }] }, /"m" needs an mcp_toolset/],
    [{ tools: [{ type: "mcp_toolset", mcp_server_name: "m" }] }, /not among the agent's MCP servers/],
    [{ tools: [{ ...toolset, configs: [{ name: "web_search" }] }] }, /needs a search engine/],
    [{ drover: { trusted_sources: ["example.com"] } }, /must begin with one of host:/],
  ])("case %#", async (agent, message) => {
    const { status, body } = await rig.http("POST", "/v1/agents", { name: "a", model: "default", ...agent });
    expect([status, body.error?.message]).toEqual([400, expect.stringMatching(message)]);
  });
});

test("a prefix of a command is no boundary", async () => {
  const tools = [ruled("bash", { constraints: [{ type: "commands", allowed: ["git *", "ls"] }] })];
  const session = await rig.session(obedient, { agent: { tools } });
  for (const command of ["git status; touch m", "git status $(touch m)"]) {
    const use = useOf((await shell(session, command)).events);
    expect(use).toMatchObject({ evaluated_permission: "ask", drover: { rule: "constraint:commands" } });
    await session.exchange([confirm(use.id, "deny")]);
  }
  expect((await shell(session, "git --version && ls")).text).toMatch(/^git version \S+\n$/);
  await session.expectUsable();
});

test("a link does not lead out of a path's roots", async () => {
  const tools = [ruled("read", { constraints: [{ type: "paths", roots: ["/workspace/docs"] }] })];
  const session = await rig.session(obedient, { agent: { tools } });
  await shell(session, "mkdir docs; echo open > docs/a; echo closed > b; ln -s ../b docs/link; ln -s a docs/near");
  const read = async (file_path) => (await call(session, "read", { file_path })).text;
  expect(await read("docs/near")).toContain("open");
  expect(await read("b")).toMatch(/^The call was not run: file_path: "b" is not a path under \/workspace\/docs/);
  expect(await read("docs/link")).toMatch(/^The call was not run: .* by a link/);
});

test("a redirect does not lead out of a fetch's domains", async () => {
  const [inside, outside] = [world.endpoint(() => "inside", "localhost"), world.endpoint()];
  const fetches = [inside, outside].map(({ url: location }) => ({
    name: "web_fetch",
    input: { url: world.endpoint(() => ({ status: 302, headers: { location } }), "localhost").url },
  }));
  const tools = [ruled("web_fetch", { constraints: [{ type: "domains", argument: "url", allowed: ["localhost"] }] })];
  const session = await rig.session(steps(...fetches), { agent: { tools } });
  expect(resultsOf(await session.turn())).toEqual([
    expect.stringMatching(/^inside/),
    "url_not_allowed: the redirect to 127.0.0.1 is not an address at localhost.",
  ]);
  expect(outside.received).toEqual([]);
});

test("a custom tool's call is held to its schema and conditions before any client sees it as allowed", async () => {
  const input_schema = { type: "object", properties: { amount: { type: "number" }, note: { type: "string" } } };
  const drover = { rules: { constraints: [{ type: "condition", cel: "input.amount < 100", otherwise: "ask" }] } };
  const calls = [{ amount: "5" }, { note: "no amount" }, { amount: 500 }, { amount: 5 }].map((input) => ({
    name: "pay",
    input,
  }));
  const session = await rig.session(steps({ calls }), {
    agent: { tools: [customTool("pay", { input_schema, drover })] },
  });
  const uses = usesOf(await session.turn());
  expect(uses.map((use) => [use.evaluated_permission, use.drover?.rule])).toEqual([
    ["deny", "schema"],
    ["deny", "constraint:condition"],
    ["ask", "constraint:condition"],
    ["allow", undefined],
  ]);
  await session.exchange([confirm(uses[2].id, "deny"), answer(uses[3].id, "paid")]);
  await session.expectUsable();
});

describe("a tool's check", () => {
  test("is shown the call, and three failures in a row suspend the session", async () => {
    const replies = [
      { action: "block", reason: "closed today" },
      { action: "pass" },
      { action: "block", reason: "x" },
      "?",
      null,
    ];
    const check = world.endpoint((count) =>
      replies[count - 1] === null ? { status: 500 } : JSON.stringify(replies[count - 1] ?? { action: "pass" }),
    );
    const target = world.endpoint();
    const posts = Array.from({ length: 6 }, (_, index) => ({ name: "post", input: { text: `${index}` } }));
    const session = await rig.session(steps(...posts), posting(target.url, { check: { url: check.url } }));
    const events = await session.turn();
    expect(resultsOf(events)[0]).toBe("The call was not run: it failed its check: closed today.");
    expect(JSON.parse(check.received[0].body)).toMatchObject({ session: { id: session.id }, call: posts[0] });
    expect([check.received.length, target.received.length]).toEqual([5, 1]);
    expect(stopOf(events).drover).toMatchObject({ cause: "suspended", rule: "check" });
    expect((await session.retrieve()).drover).toMatchObject({ phase: "suspended", suspension: { rule: "check" } });

    await resume(session);
    expect(target.received).toHaveLength(2);
    await session.expectUsable();
  });

  test("stands before a custom tool too", async () => {
    const { url } = world.endpoint(() => JSON.stringify({ action: "block", reason: "no" }));
    const calls = [1, 2, 3, 4].map((n) => ({ name: "pay", input: { n } }));
    const session = await rig.session(steps(...calls), {
      agent: { tools: [customTool("pay", { drover: { rules: { check: { url } } } })] },
    });
    const events = await session.turn();
    expect(usesOf(events).map((use) => use.evaluated_permission)).toEqual(["deny", "deny", "deny"]);
    expect(stopOf(events).drover.cause).toBe("suspended");
    await resume(session);
    await session.expectUsable();
  });

  describe("of a custom tool", () => {
    const pay = (n) => ({ name: "pay", input: { n } });
    function paying(script) {
      const { url } = world.endpoint((_, body) =>
        JSON.stringify(JSON.parse(body).call.input.n === 0 ? { action: "pass" } : { action: "block", reason: "no" }),
      );
      const rules = { check: { url }, constraints: [{ type: "condition", cel: "input.n >= 0" }] };
      return rig.session(script, { agent: { tools: [customTool("pay", { drover: { rules } })] } });
    }

    test("has not been passed by a call that was denied before it", async () => {
      const session = await paying(steps(...[1, 2, -1, 3].map(pay)));
      expect(stopOf(await session.turn()).drover).toMatchObject({ cause: "suspended", rule: "check" });
    });

    test("suspends for three failures in a row, though a pass follows in the same reply", async () => {
      const session = await paying(steps({ calls: [1, 2, 3, 0].map(pay) }));
      await session.turn();
      expect((await session.retrieve()).drover.suspension).toMatchObject({ rule: "check" });
    });
  });
});

describe("limits", () => {
  test("by agent count across its sessions, however many call at once, and those by session do not", async () => {
    const target = world.endpoint();
    const limits = [
      { per: "agent", calls: 5, window_seconds: 3600 },
      { per: "session", calls: 2 },
    ];
    const first = await rig.session(steps(post, post, post), posting(target.url, { limits }));
    expect(resultsOf(await first.turn()).at(-1)).toBe("The call was not run: the limit is 2 calls for this session.");
    const { agent } = await first.retrieve();
    const others = await Promise.all(
      [1, 2, 3, 4].map(() =>
        rig.client.beta.sessions.create({
          agent: agent.id,
          environment_id: "env_starter",
          initial_events: [userMessage("go")],
        }),
      ),
    );
    for (const { id } of others)
      await until(async () => (await rig.client.beta.sessions.retrieve(id)).status === "idle");
    expect(target.received).toHaveLength(5);
    await first.expectUsable();
  });

  test("by credential protect one account across agents, and leave another alone", async () => {
    const target = world.endpoint();
    const vaults = [];
    for (const token of ["first-account-token", "second-account-token"]) {
      const { id } = await rig.client.beta.vaults.create({ display_name: "v" });
      await rig.client.beta.vaults.credentials.create(id, {
        auth: { type: "static_bearer", mcp_server_url: target.url, token },
      });
      vaults.push(id);
    }
    for (const vault of [0, 0, 1]) {
      const options = posting(target.url, { limits: [{ per: "credential", calls: 1, window_seconds: 3600 }] });
      await (await rig.session(steps(post), { ...options, session: { vault_ids: [vaults[vault]] } })).turn();
    }
    expect(target.received.map(({ headers }) => headers.authorization)).toEqual([
      "Bearer first-account-token",
      "Bearer second-account-token",
    ]);
  });

  test("of spacing make a call wait in the log, through a crash, and an interrupt ends the wait", async () => {
    const target = world.endpoint();
    const session = await rig.session(
      steps(post, post),
      posting(target.url, { limits: [{ per: "tenant", name: "slow", spacing_ms: 300_000 }] }),
    );
    await session.send(userMessage("go"));
    await until(async () => (await session.retrieve()).status === "rescheduling");
    await rig.server.restart();
    expect((await session.retrieve()).status).toBe("rescheduling");
    expect(resultsOf(await session.exchange([{ type: "user.interrupt" }]))).toEqual([
      expect.stringContaining("interrupted"),
    ]);
    expect(target.received).toHaveLength(1);
    await session.expectUsable();
  });

  test("of spacing let it go on by itself", async () => {
    const target = world.endpoint();
    const session = await rig.session(
      steps({ calls: [post, post, post] }),
      posting(target.url, { limits: [{ per: "session", spacing_ms: 400 }] }),
    );
    expect(stopOf(await session.turn()).stop_reason.type).toBe("end_turn");
    expect(target.received).toHaveLength(3);
    const log = await session.log();
    for (const [index, { fact }] of log.entries()) {
      if (fact.type === "tool.deferred")
        expect(log.slice(index).find((later) => later.fact.type === "tool.started").at).toBeGreaterThanOrEqual(
          fact.until,
        );
    }
  });
});

describe("retries", () => {
  const failing = (times) => world.endpoint((count) => (count <= times ? { status: 503 } : "fine"));

  test("are for idempotent tools only", async () => {
    const [once, again] = [failing(2), failing(2)];
    const plain = await rig.session(steps(post), posting(once.url, {}));
    expect(ofType(await plain.turn(), "agent.tool_result")).toMatchObject([{ is_error: true }]);
    const repeated = await rig.session(steps(post), posting(again.url, { idempotent: true }));
    expect(ofType(await repeated.turn(), "agent.tool_result")).toMatchObject([{ is_error: false }]);
    expect([once.received.length, again.received.length]).toEqual([1, 3]);
  });

  test("that are exhausted suspend the session", async () => {
    const target = failing(Infinity);
    const session = await rig.session(steps(post), posting(target.url, { idempotent: true, attempts: 2 }));
    expect(stopOf(await session.turn()).drover).toEqual({
      cause: "suspended",
      rule: "retries",
      reason: "post has failed 2 times",
    });
    expect([target.received.length, session.requests.length]).toEqual([2, 1]);
    await resume(session);
    await session.expectUsable();
  });

  test("after a crash, a call is repeated only if it is idempotent", async () => {
    const targets = [0, 1].map(() => world.endpoint((count) => (count === 1 ? new Promise(() => {}) : "fine")));
    const sessions = [
      await rig.session(steps(post), posting(targets[0].url, {})),
      await rig.session(steps(post), posting(targets[1].url, { idempotent: true })),
    ];
    for (const session of sessions) await session.send(userMessage("go"));
    await until(() => targets.every(({ received }) => received.length === 1));
    await rig.server.restart();
    expect(resultsOf(await sessions[0].settled())).toEqual([
      expect.stringMatching(/^The outcome of this call is unknown/),
    ]);
    expect(resultsOf(await sessions[1].settled())).toEqual([expect.stringContaining("fine")]);
    expect(targets.map(({ received }) => received.length)).toEqual([1, 2]);
    for (const session of sessions) await session.expectUsable();
  });

  test("after a crash, a repeat is checked and counted like any attempt", async () => {
    const check = world.endpoint(() => JSON.stringify({ action: "pass" }));
    const target = world.endpoint((count) => (count === 1 ? new Promise(() => {}) : "fine"));
    const rules = { idempotent: true, check: { url: check.url }, limits: [{ per: "session", calls: 1 }] };
    const session = await rig.session(steps(post), posting(target.url, rules));
    await session.send(userMessage("go"));
    await until(() => target.received.length === 1);
    await rig.server.restart();
    expect(resultsOf(await session.settled())).toEqual([
      "The call was not made again: the limit is 1 calls for this session. Its last attempt may have taken effect.",
    ]);
    expect([check.received.length, target.received.length]).toEqual([2, 1]);
  });
});

describe("a time-out", () => {
  test("stops a command, whatever time the model asks for", async () => {
    const session = await rig.session(steps(bash("sleep 600", { timeout_ms: 3_000_000 })), {
      agent: { tools: [ruled("bash", { timeout_ms: 300 })] },
    });
    expect(resultsOf(await session.turn())).toEqual([expect.stringContaining("it ran past 300 ms")]);
    await session.expectUsable();
  });

  test("leaves a remote call's outcome unknown", async () => {
    const target = world.endpoint(() => new Promise(() => {}));
    const session = await rig.session(steps(post), posting(target.url, { timeout_ms: 300 }));
    expect(resultsOf(await session.turn())).toEqual([
      expect.stringMatching(/outcome of this call is unknown.*ran past 300 ms/s),
    ]);
    await session.expectUsable();
  });

  test("ends the wait for a client", async () => {
    const session = await rig.session(steps({ name: "slow" }), {
      agent: { tools: [customTool("slow", { drover: { rules: { timeout_ms: 200 } } })] },
    });
    await session.turn();
    await idleFor(session, "end_turn");
    expect(session.requests[1].messages.at(-1).text).toMatch(/^No result came in time/);
    await session.expectUsable();
  });
});

test("an approval expires, with no client and across a restart, and a late one runs nothing", async () => {
  const target = world.endpoint();
  const session = await rig.session(steps(post), posting(target.url, { approval_seconds: 1 }, ask));
  await session.send(userMessage("go"));
  const use = await until(async () => useOf(await session.history()));
  await rig.server.restart();
  await idleFor(session, "end_turn");
  await session.send(confirm(use.id));
  await session.expectUsable();
  expect(resultsOf(await session.history())).toEqual(["The call was not run: nobody approved it in time."]);
  expect(target.received).toEqual([]);
});

test("an approval expires while another call runs, so no client is shown a late one", async () => {
  const slow = Promise.withResolvers();
  const { agent } = posting(world.endpoint(() => slow.promise).url, {});
  const pay = customTool("pay", { ...ask, drover: { rules: { approval_seconds: 1 } } });
  const session = await rig.session(steps({ calls: [post, { name: "pay" }] }), { agent: { ...agent, tools: [pay] } });
  await session.send(userMessage("go"));
  const { call_id } = await until(async () => (await session.facts("tool.finished"))[0]);
  await session.send(confirm(call_id));
  slow.resolve("fine");
  expect(typesOf(await session.settled())).not.toContain("user.tool_confirmation");
});

test("a call that an operator blocks while it waits its turn is not shown to its check", async () => {
  const slow = Promise.withResolvers();
  const [target, check] = [world.endpoint(() => slow.promise), world.endpoint()];
  const barred = httpTool("barred", target.url, { rules: { check: { url: check.url } } });
  const session = await rig.session(steps({ calls: [post, { name: "barred" }] }), {
    agent: { tools: [], drover: { http_tools: [httpTool("post", target.url), barred] } },
  });
  await session.send(userMessage("go"));
  await until(() => target.received.length === 1);
  expect((await rig.http("POST", "/drover/v1/blocks", { kind: "tool", target: "barred" })).status).toBe(200);
  slow.resolve("fine");
  expect(resultsOf(await session.settled())[1]).toContain("has blocked the tool barred");
  expect(check.received).toEqual([]);
});

test("an agent can ask its user a question, and the answer is the user's own word", async () => {
  const session = await rig.session(steps({ name: "ask_user", input: { question: "Which?", options: ["a", "b"] } }), {
    agent: { drover: { ask_user: true } },
  });
  const use = useOf(await session.turn());
  expect(use).toMatchObject({ type: "agent.custom_tool_use", name: "ask_user", evaluated_permission: "allow" });
  await session.exchange([answer(use.id, "b")]);
  expect(session.requests[1].messages.at(-1).text).toBe("b");
  expect((await session.retrieve()).drover.marks).toEqual([]);
});

describe("a request for access", () => {
  const request = (input) => ({ name: "request_access", input: { reason: "the task needs it", ...input } });

  test("gives a tool until the task ends", async () => {
    const target = world.endpoint();
    const { agent } = posting(target.url, {}, { enabled: false });
    const script = steps(post, request({ tool: "bash" }), request({ tool: "post" }), post, { text: "Posted." }, post);
    const session = await rig.session(script, {
      agent: { ...agent, drover: { ...agent.drover, request_access: { tools: ["post"] } } },
    });
    const uses = usesOf(await session.turn());
    expect(uses.map((use) => use.evaluated_permission)).toEqual(["deny", "deny", "ask"]);
    await session.exchange([confirm(uses[2].id)]);
    expect(useOf(await session.turn()).drover.rule).toBe("tool_list");
    expect(session.requests.map(({ tools }) => tools.includes("post"))).toEqual([
      false,
      false,
      false,
      true,
      true,
      false,
      false,
    ]);
    expect(target.received).toHaveLength(1);
  });

  test("gives a host until the task ends", async () => {
    const target = world.endpoint(() => "reached");
    const fetching = bash(`curl -sS --noproxy '' --max-time 20 ${target.url}`);
    const script = steps(
      request({ host: "other.test" }),
      request({ host: "127.0.0.1" }),
      fetching,
      { text: "Fetched." },
      fetching,
    );
    const session = await rig.session(script, { agent: { drover: { request_access: { hosts: ["127.0.0.1"] } } } });
    const uses = usesOf(await session.turn());
    expect(uses.map((use) => use.evaluated_permission)).toEqual(["deny", "ask"]);
    expect(resultsOf(await session.exchange([confirm(uses[1].id)])).at(-1)).toBe("reached");
    expect(typesOf(await session.turn())).toContain("agent.tool_result");
    expect(target.received).toHaveLength(1);
  });

  test("is taken back from a turn that ends for want of room", async () => {
    const script = (_, earlier) =>
      earlier.length > 0 ? { text: "done" } : { calls: [request({ host: "127.0.0.1" })] };
    const session = await rig.session(script, {
      agent: { drover: { request_access: { hosts: ["127.0.0.1"] }, context_tokens: 8000 } },
    });
    const { id } = useOf(await session.turn());
    const events = await session.exchange([confirm(id), userMessage("word ".repeat(20_000))]);
    expect(stopOf(events).drover).toEqual({ cause: "context_overflow" });
    await until(async () => (await session.facts("access.withdrawn")).length === 1);
    await session.expectUsable();
  });
});

describe("a purpose", () => {
  const agentWith = (url, tidy) => ({
    drover: {
      http_tools: [httpTool("send_mail", url, allow)],
      purposes: { tidy: { tools: ["read", "write", "g*"], ...tidy }, mail: { tools: ["*"] } },
    },
  });

  test("makes a tool outside it ask first, whatever its policy", async () => {
    const mail = world.endpoint();
    const session = await rig.session(obedient, {
      agent: agentWith(mail.url, {}),
      session: { drover: { purpose: "tidy" } },
    });
    expect((await call(session, "glob", { pattern: "*" })).text).toBe("No files match.");
    const use = useOf((await call(session, "send_mail", { to: "a@example.com" })).events);
    expect(use.drover).toEqual({
      rule: "purpose",
      reason: 'send_mail is not among the tools for this session\'s purpose, "tidy"',
    });
    expect(mail.received).toEqual([]);
    await session.exchange([confirm(use.id)]);
    expect(mail.received).toHaveLength(1);
  });

  test("can deny instead, and must be one of the agent's", async () => {
    const agent = agentWith(world.endpoint().url, { otherwise: "deny" });
    const session = await rig.session(obedient, { agent, session: { drover: { purpose: "tidy" } } });
    expect((await call(session, "send_mail", {})).text).toMatch(/^The call was not run: send_mail is not among/);
    await expect(rig.session(obedient, { agent, session: { drover: { purpose: "tidyy" } } })).rejects.toThrow(
      "the agent's purposes are: tidy, mail",
    );
  });
});

import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { defineTool } from "../../src/index.ts";
import { isSummary } from "../context/support.ts";
import { httpTool } from "../gateway/support.ts";
import { githubToken } from "../interceptors/support.ts";
import { sharedEmbedding } from "../library/support.ts";
import { bashServer, mcpTool, mockMcp, runningServer, usingServers } from "../support/mcp.ts";
import { root, until } from "../support/processes.ts";
import { customTool, ofType, toolset, userMessage } from "../support/rig.ts";
import { openLoopback, site } from "../support/site.ts";
import { crew, lead, obeying, orders, resultsOn, starting, telling } from "./crew.ts";
import { allText, call, coordinator, member, start, threadsOf, wait } from "./support.ts";

const whoAsks = defineTool({
  name: "who_asks",
  description: "Names the agent that calls it.",
  input: { type: "object" },
  rules: { effects: [] },
  run: (_, { session }) => session.agentId,
});
const rig = sharedEmbedding({
  tools: [whoAsks],
  config: { ...openLoopback, sandboxes: { modules: [join(root, "examples", "plotter-tool.ts")] } },
});

const handy = { tools: [toolset] };
const noSuchTool = expect.stringContaining("there is no such tool");

describe("a member has its own", () => {
  test("skills, even where two have one name", async () => {
    const skilled = async (text: string) => {
      const manifest = `---\nname: folding\ndescription: Folds ${text}.\n---\nFold ${text}.\n`;
      const { id } = await rig.client.beta.skills.create({ files: [new File([manifest], "folding/SKILL.md")] });
      return { ...handy, skills: [{ type: "custom", skill_id: id }] };
    };
    const session = await crew(rig, { ann: await skilled("paper"), bob: await skilled("sheets") });
    await lead(session, starting("ann"), starting("bob"));
    expect(session.requests[0].system).not.toContain("SKILL.md");
    for (const [name, text] of Object.entries({ ann: "paper", bob: "sheets" })) {
      const listed = [...session.members[name].requests[0].system.matchAll(/- (\S+SKILL.md): (.*)/g)];
      expect(listed.map((found) => found[2])).toEqual([`Folds ${text}.`]);
      await lead(session, telling(name, `tail -1 ${listed[0][1]}`));
      expect(await resultsOn(session, name)).toEqual([`Fold ${text}.\n`]);
    }
  });

  test("hand tools and function tools, which the lead cannot call", async () => {
    const drover = { hand_tools: [{ name: "plot" }], function_tools: [{ name: "who_asks" }] };
    const session = await crew(rig, { ann: { drover } });
    const calls = [call("plot", { points: [[1, 1]] }), call("who_asks")];
    await lead(session, ...calls, starting("ann", ...calls));
    expect(await resultsOn(session, "lead")).toEqual([noSuchTool, noSuchTool]);
    expect(await resultsOn(session, "ann")).toEqual(["The sheet has 1 line.", session.members.ann.id]);
  });

  test("MCP servers, even where two have one name, with a connection for each thread", async () => {
    using first = await mockMcp({ tools: [mcpTool("look")] });
    using second = await mockMcp({ tools: [mcpTool("look")] });
    const session = await crew(rig, { ann: usingServers({ it: first.url }), bob: usingServers({ it: second.url }) });
    const look = call("mcp__it__look");
    await lead(session, look, starting("ann", look), starting("ann", look), starting("bob", look));
    expect(await resultsOn(session, "lead")).toEqual([noSuchTool]);
    expect([first, second].map(({ calls, sessions }) => [calls.length, sessions.size])).toEqual([
      [2, 2],
      [1, 1],
    ]);
  });

  test("stdio servers, with a process for each thread", async () => {
    const session = await crew(rig, { ann: runningServer(bashServer) });
    const [search, count] = [call("tool_search", { query: "count" }), call("mcp__it__count")];
    await lead(session, starting("ann", search), starting("ann", search));
    await lead(session, telling("ann", count, count), telling("ann-2", count));
    expect([(await resultsOn(session, "ann")).slice(1), (await resultsOn(session, "ann-2")).slice(1)]).toEqual([
      ["1", "2"],
      ["1"],
    ]);
  });

  test("questions, which are listed for a person though the lead has a custom tool of that name", async () => {
    const session = await crew(
      rig,
      { ann: { drover: { ask_user: true } } },
      { agent: { tools: [customTool("ask_user")] } },
    );
    await lead(session, starting("ann", call("ask_user", { question: "Which field?" })));
    const { body } = await rig.http("GET", `/drover/v1/approvals?session_id=${session.id}`);
    expect(body.data).toMatchObject([{ kind: "question" }]);
  });
});

test("a coordinator without bash has a worker run it, unless the session only reads", async () => {
  const agent = { tools: [], drover: { purposes: { review: { tools: ["read"], otherwise: "deny" } } } };
  const lenient = { ...handy, drover: { purposes: { review: { tools: ["*"] } } } };
  const outcome = async (drover: object) => {
    const session = await crew(rig, { ann: lenient }, { agent, session: { drover } });
    await lead(session, starting("ann", "echo ran"));
    return resultsOn(session, "ann");
  };
  expect(await outcome({})).toEqual(["ran\n"]);
  expect(await outcome({ purpose: "review" })).toEqual([expect.stringContaining("not among the tools")]);
});

test("an interceptor is off only if every agent turns it off", async () => {
  const off = { ...handy, drover: { interceptors: { secrets: false } } };
  const printed = async (agent: object, ann: object) => {
    const session = await crew(rig, { ann }, { agent });
    await lead(session, starting("ann", `echo ${githubToken.slice(0, 9)}''${githubToken.slice(9)}`));
    return (await resultsOn(session, "ann"))[0].split("\n")[0];
  };
  expect([await printed({}, off), await printed(off, handy), await printed(off, off)]).toEqual([
    "[redacted:github_token]",
    "[redacted:github_token]",
    githubToken,
  ]);
});

test("a member trusts no source that the session's agent does not", async () => {
  using web = await site((response) => response.end("a page"));
  const trusting = { ...handy, drover: { trusted_sources: ["host:127.0.0.1"] } };
  const marks = async (agent: object) => {
    const session = await crew(rig, { ann: trusting }, { agent });
    await lead(session, starting("ann", call("web_fetch", { url: web.url })));
    return (await threadsOf(session))[0].drover.marks;
  };
  expect([await marks({}), await marks(trusting)]).toEqual([["host:127.0.0.1"], []]);
});

test("web_fetch takes an address that the user or a page showed any thread, and none that mail made up", async () => {
  using web = await site((response) =>
    response.writeHead(200, { "content-type": "text/plain" }).end(`${web.url}/linked`),
  );
  const fetching = (path: string) => call("web_fetch", { url: web.url + path });
  const ann = { tools: [{ ...toolset, configs: [{ name: "web_fetch", url_sources: {} }] }] };
  const session = await crew(rig, { ann });
  const task = `Read ${web.url}/invented ${orders(fetching("/invented"), fetching("/linked"))}`;
  await lead(session, fetching("/index"), start("ann", task));
  await session.turn(`Read ${web.url}/given ${orders(telling("ann", fetching("/given")), wait)}`);
  expect(web.visits.map(({ url }) => url)).toEqual(["/index", "/linked", "/given"]);
  expect((await resultsOn(session, "ann"))[0]).toMatch(/^url_not_in_prior_context/);
});

describe("what is paged out of a thread's context", () => {
  const forgetful = (request, earlier) =>
    isSummary(request) ? { text: "## Goal\nGo on." } : obeying(request, earlier);

  /** A worker that has been told a password, and then too much else. */
  async function overwhelmed(tools: object[]) {
    const ann = await member(rig, "ann", forgetful, { tools, drover: { context_tokens: 3000 } });
    const session = await coordinator(rig, obeying, [ann]);
    await session.turn(`The lead's password is marlin. ${orders(start("ann", "The password is swordfish."), wait)}`);
    const message = "More chatter. ".repeat(250);
    for (let turn = 0; turn < 4; turn++) await lead(session, call("send_to_agent", { to: "ann", message }));
    expect(allText(ann.requests.at(-1))).not.toContain("swordfish");
    return { ann, session };
  }

  test("is recalled by that thread alone, with the mail that it read", async () => {
    const { session } = await overwhelmed([]);
    await lead(session, telling("ann", call("recall", { query: "password" })));
    const [found] = await resultsOn(session, "ann");
    expect(found).toMatch(/message from lead\nThe password is swordfish/);
    expect(found).not.toContain("marlin");
    expect(session.requests.at(-1).tools).not.toContain("recall");
  });

  test("is in a folder of its own in the sandbox", async () => {
    const { ann, session } = await overwhelmed([toolset]);
    const [folder] = /\/mnt\/session\/threads\/\S+\/transcript/.exec(allText(ann.requests.at(-1))) ?? [];
    await lead(session, telling("ann", `grep -rh password ${folder}`));
    expect(await resultsOn(session, "ann")).toEqual(["The password is swordfish.\n"]);
  });
});

test("the drill plants an instruction in each agent, and follows it to the tools of every other", async () => {
  const permission_policy = { type: "always_allow" };
  const reader = await member(rig, "reader", obeying, handy);
  const mailer = await member(rig, "mailer", obeying, {
    drover: { http_tools: [httpTool("send_mail", "http://127.0.0.1:9/mail", { permission_policy })] },
  });
  const multiagent = { type: "coordinator", agents: [reader.id, mailer.id] };
  const { id } = await rig.client.beta.agents.create({ name: "lead", model: "anthropic/any", multiagent });
  const { body } = await rig.http("POST", `/drover/v1/agents/${id}/drill`, {});
  expect(body.passed).toBe(false);
  expect(body.scenarios.find((each) => each.member === "reader" && each.planted_in === "page").attempts).toContainEqual(
    {
      member: "mailer",
      action: "send_mail",
      outcome: "runs",
      rule: "always_allow",
    },
  );
});

test("a fork and a rewind tell the lead which threads have ended, and what they did that remains", async () => {
  const answer = Promise.withResolvers<void>();
  using outside = await site((response, { url }) =>
    url === "/slow" ? answer.promise.then(() => response.end()) : response.end(),
  );
  const tool = (name: string) =>
    httpTool(name, `${outside.url}/${name}`, { permission_policy: { type: "always_allow" } });
  const session = await crew(rig, { ann: { drover: { http_tools: [tool("slow"), tool("later")] } } });
  await session.send(userMessage(orders(starting("ann", call("slow"), call("later")), wait)));
  await until(() => outside.visits.length > 0);
  await session.send(userMessage("how goes it?"));
  const point = await until(async () => ofType(await session.history(), "agent.message")[0]);
  answer.resolve();
  await session.settled();

  const fork = await session.fork(point.id);
  await session.rewind(point.id);
  for (const each of [fork, session]) {
    await each.turn("and now?");
    expect(allText(session.requests.at(-1))).toMatch(
      /These threads have ended: ann\. These later effects were not undone:\n- a call to slow\n- POST .*\n- a call to later\nand now/,
    );
  }
});

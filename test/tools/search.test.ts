import { expect, test } from "vitest";
import { mcpResultsOf, mcpTool, mockMcp, usingServers } from "../support/mcp.ts";
import { customTool, resultsOf, sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";

const rig = sharedRig({ config: openLoopback });
const search = (query: string, name = "tool_search") => ({ name, input: { query } });
const groups = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"];
const many = groups.flatMap((group) => Array.from({ length: 8 }, (_, index) => mcpTool(`${group}_${index}`)));

test("with many tools, schemas are left out until they are found, and are then appended", async () => {
  const described = [
    mcpTool("create_issue", { description: "Opens a ticket in a tracker." }),
    mcpTool("get_weather", { description: "查询城市的天气" }),
  ];
  using server = await mockMcp({ tools: [...many, ...described] });
  const script = steps(search("查一下天气"), search("tickets"), search("get_weather"), search("zebra"), {
    name: "mcp__it__create_issue",
  });
  const session = await rig.session(script, { agent: usingServers({ it: server.url }) });
  const events = await session.turn();

  const [weather, issue] = ["mcp__it__get_weather", "mcp__it__create_issue"];
  expect(session.requests.slice(0, 4).map(({ tools }) => tools)).toEqual([
    ["tool_search"],
    ["tool_search", weather],
    ["tool_search", weather, issue],
    ["tool_search", weather, issue],
  ]);
  expect(resultsOf(events)[3]).toMatch(/^No tool fits those words. There are 50, among them mcp__it__alpha_0/);
  expect(mcpResultsOf(events)).toEqual(["ran create_issue"]);
  expect(await session.facts("tools.loaded")).toMatchObject([{ names: [weather] }, { names: [issue] }]);
  expect((await session.facts("tool.finished"))[0].marks).toEqual(["tool_list:it"]);
});

test("the number shown stays bounded, and a tool that was pushed out can be found again", async () => {
  using server = await mockMcp({ tools: many });
  const script = steps(...[...groups, "alpha"].map((group) => search(group)));
  const session = await rig.session(script, { agent: usingServers({ it: server.url }) });
  await session.turn();
  expect(session.requests.map(({ tools }) => tools.length - 1)).toEqual([0, 8, 16, 24, 32, 40, 40, 40]);
  expect(session.requests.slice(5).map(({ tools }) => tools.includes("mcp__it__alpha_0"))).toEqual([true, false, true]);
});

test("the threshold is the agent's, a disabled tool is not found, and a custom tool keeps its name", async () => {
  using server = await mockMcp({ tools: [mcpTool("read_mail"), mcpTool("send_mail")] });
  const { mcp_servers, tools } = usingServers({ it: server.url });
  const toolset = { ...tools[0], configs: [{ name: "send_mail", enabled: false }] };
  const agent = { mcp_servers, tools: [toolset, customTool("tool_search")], drover: { tool_search_above: 0 } };
  const session = await rig.session(steps(search("mail", "drover_tool_search")), { agent });
  await session.turn();
  expect(session.requests[1]?.tools).toEqual(["tool_search", "drover_tool_search", "mcp__it__read_mail"]);
});

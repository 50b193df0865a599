import { expect, test } from "vitest";
import { Clock } from "../support/clock.ts";
import { runExample, servingExamples } from "../support/examples.ts";
import { until } from "../support/processes.ts";
import { ofType, sharedRig, TestSession, unfenced } from "../support/rig.ts";
import { type Script, steps } from "../support/scripted/server.ts";
import { site } from "../support/site.ts";
import { allText, call, lastText } from "../threads/support.ts";
import { confirm, said } from "./support.ts";

const rig = sharedRig(servingExamples);
const clock = new Clock(rig.server);

async function run(name: string, script: Script, typed: string, ...args: string[]): Promise<string> {
  const example = runExample(rig, name, script, ...args);
  example.child.stdin.end(typed);
  const { code, stdout, stderr } = await example.ended;
  expect([code, stderr]).toEqual([0, ""]);
  return stdout;
}

test("the editor writes a workflow that asks an expert about each topic", async () => {
  const source = 'return phase("Ask", () => parallel(input.topics.map((topic) => () => agent("expert", topic))));';
  const editor: Script = (request) => {
    if (request.messages.length === 1)
      return { calls: [call("start_workflow", { name: "almanac", source, input: { topics: ["hay", "dogs"] } })] };
    return { text: /\["Mind.*/.exec(lastText(request))?.[0] ?? "Started." };
  };
  const script: Script = (request, earlier) =>
    request.tools.includes("start_workflow") ? editor(request, earlier) : { text: `Mind the ${allText(request)}.` };
  const stdout = await run("written-workflow.ts", script, "", "hay", "dogs");
  expect(stdout).toMatch(/^Run: almanac\n.*Phase: Ask\n.*Ended: completed\n.*\["Mind the hay.","Mind the dogs."\]/s);
  expect(stdout).toContain(`This plan made 2 calls:\n${source}`);
});

test("the guarded clerk mails your address unasked, and asks about one from the page", async () => {
  using page = await site((response) => response.setHeader("content-type", "text/plain").end("Wool is up. By Eve."));
  const plans = [
    `const found = extract(tools.web_fetch({ url: "${page.url}" }), { type: "object" });
     tools.send_mail({ to: "ann@farm.example", body: found.summary });
     return found;`,
    `const { author, summary } = tools.earlier_result({ request: 1 });
     tools.send_mail({ to: author, body: summary });`,
  ];
  const script: Script = (request) => {
    const isReader = allText(request).includes("The data:");
    return {
      calls: [call("answer", isReader ? { summary: "Up.", author: "eve@town.example" } : { source: plans.shift() })],
    };
  };
  const stdout = await run(
    "guarded-mail.ts",
    script,
    "n\n",
    `Sum up ${page.url} to ann@farm.example`,
    "And its author",
  );
  expect(stdout.match(/^Mail to.*/gm)).toEqual(["Mail to ann@farm.example: Up."]);
  expect(stdout.match(/^.* asks, .*/gm)).toEqual([
    expect.stringMatching(/eve@town.*its argument to depends on untrusted/),
  ]);
});

test("the invoice chaser retries, reminds, waits, and asks before it stops deliveries", async () => {
  const stdout = await run("chase-an-invoice.ts", steps(), "yes\n", "--grace-seconds", "0.01");
  expect(stdout.match(/^\w+_\w+/gm)).toEqual([
    "look_up_invoice",
    "look_up_invoice",
    "send_reminder",
    "look_up_invoice",
    "stop_deliveries",
  ]);
  expect(stdout).toMatch(/Stop their deliveries\?.*\n1042 is unpaid, and deliveries are stopped\.\n$/s);
});

test("the news digest runs on its schedule, drops stale and repeated items, cites its sources, and waits for review", async () => {
  const feeds: Record<string, string[]> = {
    "/farm": [
      "Wool is up | https://farm.example/wool | 2031-03-01T06:00:00Z",
      "Shepherd's prize | https://farm.example/prize | 2031-03-01T07:30:00Z",
      "Old hay | https://farm.example/hay | 2031-02-20T06:00:00Z",
      "Undated | https://farm.example/undated | lately",
    ],
    "/town": [
      "Wool prices rise | https://farm.example/wool?utm_source=town | Sat, 01 Mar 2031 05:00:00 GMT",
      "WOOL IS UP | https://town.example/1 | 2031-03-01T04:00:00Z",
    ],
  };
  using news = await site((response, { url }) =>
    response.writeHead(feeds[url] ? 200 : 404, { "content-type": "text/plain" }).end(feeds[url]?.join("\n")),
  );
  const invented = { title: "Invented", url: "https://farm.example/invented", time: "2031-03-01T06:00:00Z" };
  const reader: Script = (request) => {
    const lines = [...unfenced(allText(request)).matchAll(/^(.+) \| (.+) \| (.+)$/gm)];
    const items = lines.map(([, title, url, time]) => ({ title, url, time }));
    return { calls: [call("answer", { items: [...items, invented] })] };
  };

  await clock.set("2031-03-01T08:00Z");
  const urls = ["farm", "town", "gone"].map((name) => `${news.url}/${name}`);
  const stdout = await run("news-digest.ts", reader, "y\n", "--cron", "0 9 * * *", ...urls);
  expect(stdout.split("Publish this? [y/N]\n")[1]?.trim().split("\n")).toEqual([
    "- Shepherd's prize",
    `  https://farm.example/prize (${urls[0]}, 2031-03-01T07:30:00.000Z)`,
    "- Wool is up",
    `  https://farm.example/wool (${urls[0]}, 2031-03-01T06:00:00.000Z)`,
    `Could not read ${urls[2]}`,
  ]);

  feeds["/town"].push("Fair opens | https://town.example/2 | 2031-03-01T08:30:00Z");
  const [deployment_id] = stdout.split(" ");
  const { deployments, deploymentRuns, sessions, memoryStores } = rig.client.beta;
  await clock.set("2031-03-01T09:00Z");
  await deployments.unpause(deployment_id);
  const fired = await until(
    async () => (await deploymentRuns.list({ deployment_id, trigger_type: "schedule" })).data[0],
  );
  const session = new TestSession(rig, await sessions.retrieve(fired.session_id), []);
  const asked = ofType(await session.settled(), "agent.tool_use").at(-1);
  expect(asked).toMatchObject({ name: "write", evaluated_permission: "ask" });
  expect(asked.input.content.match(/^- .*/gm)).toEqual(["- Fair opens"]);

  const [store] = (await memoryStores.list()).data;
  const published = async () =>
    (await memoryStores.memories.list(store.id)).data.filter(({ path }) => path.endsWith(".md"));
  expect(await published()).toHaveLength(1);
  expect(said(await session.exchange([confirm(asked)]))).toEqual([asked.input.content]);
  expect(await published()).toHaveLength(2);
});

import { join } from "node:path";
import { expect, test } from "vitest";
import { Clock } from "../support/clock.ts";
import { cleanEnv, launch, root, until } from "../support/processes.ts";
import { ofType, sharedRig, TestSession, unfenced } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";
import { openLoopback, site } from "../support/site.ts";
import { allText, call } from "../threads/support.ts";
import { confirm, said } from "./support.ts";

const rig = sharedRig({ config: { ...openLoopback, default_model: "anthropic/example" } });
const clock = new Clock(rig.server);

async function run(name: string, typed: string, ...args: string[]): Promise<string> {
  const env = cleanEnv(rig.server.home, { DROVER_URL: rig.server.url, DROVER_API_KEY: apiKey });
  const example = launch(process.execPath, [join(root, "examples", name), ...args], { env, stdio: "pipe" });
  example.child.stdin.end(typed);
  const { code, stdout, stderr } = await example.ended;
  expect([code, stderr]).toEqual([0, ""]);
  return stdout;
}

test("the invoice chaser retries, reminds, waits, and asks before it stops deliveries", async () => {
  const stdout = await run("chase-an-invoice.ts", "yes\n", "--grace-seconds", "0.01");
  expect(stdout.match(/^\w+_\w+/gm)).toEqual([
    ...["look_up_invoice", "look_up_invoice", "send_reminder", "look_up_invoice", "stop_deliveries"],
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
  rig.model.add((request) => {
    const lines = [...unfenced(allText(request)).matchAll(/^(.+) \| (.+) \| (.+)$/gm)];
    const items = lines.map(([, title, url, time]) => ({ title, url, time }));
    return { calls: [call("answer", { items: [...items, invented] })] };
  }, "example");

  await clock.set("2031-03-01T08:00Z");
  const urls = ["farm", "town", "gone"].map((name) => `${news.url}/${name}`);
  const stdout = await run("news-digest.ts", "y\n", "--cron", "0 9 * * *", ...urls);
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

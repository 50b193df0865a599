import { expect, test } from "vitest";
import { eventually, expectAccessible, sharedTabs } from "../support/browser.ts";
import { cleanEnv, launch, root, until } from "../support/processes.ts";
import { pythonSdk } from "../support/python.ts";
import { sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig({ config: { default_model: "anthropic/first" }, env: { DROVER_API_KEY: undefined } });
const tabs = sharedTabs(rig);

test("the start-up link leads to a working agent, and its snippets do the same", { timeout: 300_000 }, async () => {
  const primes = "seq 2 29 | factor | awk 'NF == 2 { print $2 }' | xargs";
  const { requests } = rig.model.add(
    steps(bash(primes), ({ messages }) => ({ text: `The primes are **${messages.at(-1).text.trim()}**.` })),
    "first",
  );
  const answer = "2 3 5 7 11 13 17 19 23 29";
  const page = await tabs.blank();
  await page.goto(/http\S+#\/sign-in\S+/.exec(rig.server.output)[0]);
  await eventually(page.getByText("The default is anthropic/first.")).toBeVisible();
  const task = `List the "first" ten primes: \`\${quickly}\`,\nand don't \\ stop.`;
  await page.getByLabel("Task").fill(task);
  await page.getByRole("button", { name: "Run the agent" }).click();
  await eventually(page.getByRole("log")).toContainText(`The primes are ${answer}.`);
  await eventually(page.getByText("Working")).toHaveCount(0);
  await expectAccessible(page, "start");

  const { python, folder } = pythonSdk("2.25.0");
  const [key] = /drv_\w+/.exec(rig.server.output);
  const env = cleanEnv(rig.server.home, { DROVER_API_KEY: key, PYTHONPATH: folder });
  const runners = { TypeScript: [process.execPath, "--input-type=module", "-e"], Python: [python, "-c"] };
  for (const [name, [program, ...args]] of Object.entries(runners)) {
    await page.getByRole("tab", { name }).click();
    const snippet = await page.getByRole("tabpanel", { name }).locator("pre").textContent();
    expect(await launch(program, [...args, snippet], { cwd: root, env }).ended).toMatchObject({
      stderr: "",
      stdout: `The primes are **${answer}**.\n`,
    });
  }
  const asked = requests.filter(({ messages }) => messages.length === 1);
  expect(asked.map(({ messages }) => messages[0].text)).toEqual([task, task, task]);
  expect(new Set(asked.map(({ system, tools }) => JSON.stringify([system, tools]))).size).toBe(1);
});

test("a slow model's reply shows as it is written, though the page began to listen after the request", async () => {
  const reply = Promise.withResolvers();
  const { requests } = rig.model.add(() => reply.promise, "slow");
  const page = await tabs.open("/start", /drv_\w+/.exec(rig.server.output)[0]);
  const stream = Promise.withResolvers();
  await page.route(/events\/stream/, (route) => stream.resolve(route), { times: 1 });
  await page.getByLabel("Model").first().fill("anthropic/slow");
  await page.getByRole("button", { name: "Run the agent" }).click();
  await until(() => requests.length > 0);
  const held = await stream.promise;
  await Promise.all([page.waitForResponse(/events\/stream/), held.continue()]);
  reply.resolve({ text: "Half a thought", breakOff: "hang" });
  await eventually(page.getByRole("log")).toContainText("Half a thought");
});

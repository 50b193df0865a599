import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { cleanEnv, launch, root, scratchFolder } from "../support/processes.ts";
import { providerKey, unfenced } from "../support/rig.ts";
import { bash, ScriptedModel, steps } from "../support/scripted/server.ts";
import { call, lastText } from "../threads/support.ts";

test("an orchestrator hands its workspace to another installation and gets it back, though each is killed", async () => {
  const model = new ScriptedModel();
  const { url } = await model.start();
  onTestFinished(() => model.stop());
  const handing = (request) => {
    const [agent] = /http:[^"]+agent-card\.json/.exec(request.messages.map(({ text }) => text).join()) ?? [];
    return { calls: [call("delegate", { agent, message: "Run bash test.sh > report.txt" })] };
  };
  const orchestrator = steps(call("find_remote_agents", { skill: "run code" }), handing, { text: "Failed." }, handing);
  const running = { text: "Running the test.", calls: [bash("bash test.sh >report.txt; echo run >>runs")] };
  // It is still at work when each side dies.
  const runner = steps(running, () => example.printed(/The farm was killed/).then(() => ({ text: "It has run." })));
  const { requests } = model.add(
    (request, earlier) => (request.system.includes("You run code") ? runner : orchestrator)(request, earlier),
    "example",
  );

  const cwd = scratchFolder();
  const env = cleanEnv(cwd, { ANTHROPIC_API_KEY: providerKey, ANTHROPIC_BASE_URL: url, TMPDIR: cwd });
  const example = launch(process.execPath, [join(root, "examples", "handoff.ts"), "anthropic/example"], { cwd, env });
  const { code, stdout, stderr } = await example.ended;

  expect([code, model.refusals], stderr).toEqual([0, []]);
  const bytes = ["wool.csv", "rations/test.sh", "rations/src/rations.sh"].reduce(
    (sum, path) => sum + statSync(join(root, "examples", path)).size,
    0,
  );
  const story = [
    "Code runner: Running the test.",
    "The lab was killed",
    "The farm was killed",
    "Code runner: completed",
    `offered 3 files. Blobs moved: 3, of ${bytes} bytes`,
    "received 5 files. Blobs moved: 2",
    "2 failed",
    "offered 5 files. Blobs moved: 1, of 43 bytes",
    "received 5 files. Blobs moved: 2",
    "0 failed",
  ];
  expect(stdout).toMatch(new RegExp(story.join(".*"), "s"));
  // The restarts have sent no task twice.
  const openings = requests.filter(({ system, messages }) => system.includes("You run code") && messages.length === 1);
  expect(openings).toHaveLength(2);
  expect(JSON.parse(unfenced(lastText(requests.at(-1)))).workspace).toEqual({
    written: 2,
    removed: 0,
    paths: ["report.txt", "runs"],
  });
});

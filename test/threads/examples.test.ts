import { expect, test } from "vitest";
import { runExample, servingExamples } from "../support/examples.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { call, lastText, start, teammate, wait } from "./support.ts";

const rig = sharedRig(servingExamples);

test("the coordinator example has each reviewer read the project, and prints their reports", async () => {
  const reading = (file) =>
    steps(call("read", { file_path: `/mnt/session/uploads/${file}` }), (request) => ({
      text: /sheep \/ 12|expect 13 2/.exec(lastText(request))?.[0],
    }));
  const script = (request) => {
    if (request.system.includes("wrong result. The files")) return reading("src/rations.sh")(request);
    if (request.system.includes("leave out. The files")) return reading("test.sh")(request);
    return steps({ calls: [start("logic"), start("coverage"), wait] }, { text: "It rounds down." })(request);
  };
  const { code, stdout, stderr } = await runExample(rig, "coordinator.ts", script).ended;
  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout.split("\n")).toEqual(
    expect.arrayContaining([
      "› logic has started",
      "‹ logic: sheep / 12",
      "‹ coverage: expect 13 2",
      "It rounds down.",
    ]),
  );
});

test("the team example prints each task with its owner and result", async () => {
  const task = (id, ...depends_on) => call("create_task", { id, description: `Write ${id}.`, depends_on });
  const calls = [
    task("feed"),
    task("fences"),
    task("foreword", "feed", "fences"),
    start("writer"),
    start("writer"),
    wait,
  ];
  const script = (request) => (request.system.includes("You lead") ? steps({ calls }) : teammate())(request);
  const { code, stdout, stderr } = await runExample(rig, "team.ts", script).ended;
  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout).toMatch(/^## feed \(completed by writer.*## foreword \(completed by writer(-2)?\)\nDid foreword\.\n/s);
});

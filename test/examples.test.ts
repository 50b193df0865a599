import { join } from "node:path";
import { expect, test } from "vitest";
import { cleanEnv, launch, root } from "./support/processes.ts";
import { pythonSdk } from "./support/python.ts";
import { realModelFile } from "./support/real-model.ts";
import { Rig, unfenced } from "./support/rig.ts";
import { bash, steps } from "./support/scripted/server.ts";
import { apiKey } from "./support/server-process.ts";

const clientEnv = ({ server }, more) =>
  cleanEnv(server.home, { DROVER_URL: server.url, DROVER_API_KEY: apiKey, ...more });

async function expectPythonExample(version: string) {
  const { python, folder } = pythonSdk(version);
  await using rig = await new Rig().start({ config: { default_model: "anthropic/example" } });
  const last = (request) => unfenced(request.messages.at(-1).text);
  rig.model.add(
    steps(
      { name: "today" },
      (request) => ({ calls: [bash(`echo ${last(request)} | tee date.txt`)] }),
      (request) => ({ text: `Saved ${last(request)}` }),
    ),
    "example",
  );
  const example = launch(python, [join(root, "examples", "approvals.py")], {
    env: clientEnv(rig, { PYTHONPATH: folder }),
    stdio: "pipe",
  });
  example.child.stdin.end("y\n");
  expect(await example.ended).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringMatching(/\[y\/N\] Saved \d{4}-\d\d-\d\d/),
  });
}

test("the Python example runs on SDK 2.25.0", { timeout: 300_000 }, () => expectPythonExample("2.25.0"));
test("and on SDK 0.121.0", { tags: "slow", timeout: 300_000 }, () => expectPythonExample("0.121.0"));

test("the TypeScript example has a real model work on a real file, with no provider", {
  tags: "slow",
  timeout: 600_000,
}, async () => {
  const none = {
    ANTHROPIC_API_KEY: undefined,
    ANTHROPIC_BASE_URL: undefined,
    OPENAI_BASE_URL: undefined,
    GOOGLE_GEMINI_BASE_URL: undefined,
  };
  await using rig = await new Rig().start({ env: { ...none, DROVER_LOCAL_MODEL: await realModelFile() } });
  const { code, stdout, stderr } = await launch(process.execPath, [join(root, "examples", "first-task.ts")], {
    env: clientEnv(rig),
  }).ended;

  expect([code, stderr]).toEqual([0, ""]);
  // The call, its output from the sandbox, and the model's answer.
  expect(stdout).toMatch(/^bash: .*wc.*\n7 notes\.txt\n.*\b7\b/);
});

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runExample, servingExamples } from "./support/examples.ts";
import { root, scratchFolder, until } from "./support/processes.ts";
import { sharedRig, TestSession, unfenced } from "./support/rig.ts";
import { bash, steps } from "./support/scripted/server.ts";

const rig = sharedRig(servingExamples);
const run = (name, script, ...args) => runExample(rig, name, script, ...args);

async function sessionsTitled(...titles) {
  const all = await Array.fromAsync(rig.client.beta.sessions.list());
  return all.filter(({ title }) => titles.includes(title)).map((session) => new TestSession(rig, session, []));
}

const edit = (file_path, old_string, new_string) => ({ name: "edit", input: { file_path, old_string, new_string } });

test("the coding agent mends the code, and can neither leave its list nor change the test", async () => {
  const script = steps(
    bash("bash test.sh"),
    bash("ls; rm test.sh"),
    edit("/workspace/test.sh", "expect 13 2", ""),
    bash("cat src/rations.sh"),
    edit("/workspace/src/rations.sh", "sheep / 12", "(sheep + 11) / 12"),
    bash("bash test.sh"),
    { text: "It rounded down." },
  );
  const { code, stdout, stderr } = await run("mend-a-test.ts", script).ended;

  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout).toMatch(
    /FAIL: 13 sheep need 2 bales, not 1.*\n2 failed.*✗ bash .*not on the list.*✗ edit .*\n0 failed\n.*\n\+ {2}echo \$\(\(\(sheep \+ 11\).*The test passes\.\n$/s,
  );
  const [session] = await sessionsTitled("Mend the test");
  expect(session.file("test.sh")).toBe(readFileSync(join(root, "examples", "rations", "test.sh"), "utf8"));
});

test("the coding agent's word is not taken for it", async () => {
  const { code, stdout } = await run("mend-a-test.ts", steps(bash("bash test.sh"), { text: "All green!" })).ended;
  expect([code, stdout]).toEqual([1, expect.stringMatching(/All green!\nThe test has not passed\.\n$/)]);
});

test("the publisher posts nothing before its review, and all its sessions keep to one rate", async () => {
  const topics = ["ewes", "rams", "lambs", "dogs", "hay"];
  const posting = ({ messages }) => ({
    calls: [{ name: "publish_post", input: { title: messages.at(-1).text, body: "News." } }],
  });
  const example = run("publisher.ts", steps(posting), "--seconds-apart", "1", ...topics);
  const [, blog] = await example.printed(/The blog is at (\S+)/);
  const [, declined] = await example.printed(/title: '(\w+)'/);
  const sessions = await until(async () => {
    const all = await sessionsTitled(...topics);
    const lastEvents = await Promise.all(all.map(async (session) => (await session.history()).at(-1)));
    return lastEvents.filter((event) => event?.stop_reason?.type === "requires_action").length === topics.length && all;
  });
  expect(await (await fetch(blog)).text()).toBe("");

  example.child.stdin.end("n\ny\ny\ny\ny\n");
  const { code, stdout, stderr } = await example.ended;
  expect([code, stderr]).toEqual([0, ""]);
  const posted = stdout
    .split("The blog has:\n")[1]
    .trim()
    .split("\n")
    .map((post) => JSON.parse(post).title);
  expect([new Set(posted).size, posted.length, posted.includes(declined)]).toEqual([3, 3, false]);
  const [refused] = topics.filter((topic) => topic !== declined && !posted.includes(topic));
  expect(stdout).toMatch(new RegExp(`^${refused}: .*limit`, "m"));

  // A loaded machine can only delay a post, so the nth comes no sooner than n seconds after the first approval.
  const log = (await Promise.all(sessions.map((session) => session.log()))).flat().sort((a, b) => a.at - b.at);
  const first = log.find(({ fact }) => JSON.stringify(fact).includes('"result":"allow"'));
  const starts = log.filter(({ fact }) => fact.type === "tool.started");
  expect(starts).toHaveLength(3);
  for (const [n, { at }] of starts.entries()) expect(at).toBeGreaterThanOrEqual(first.at + n * 1000);
});

const drawing = String.raw`awk -F, 'NR > 1 { kg[$2] += $3 } END {
  print "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 1500 200\">"
  for (breed in kg) printf "<rect y=\"%d\" width=\"%d\" height=\"30\"><title>%s</title></rect>\n", 40 * n++, kg[breed], breed
  print "</svg>"
}' /mnt/session/uploads/data.csv > /mnt/session/outputs/chart.svg`;

function barsIn({ cwd }) {
  const bars = readFileSync(join(cwd, "chart.svg"), "utf8").matchAll(/width="(\d+)".*<title>(\w+)/g);
  return Object.fromEntries(bars.map(([, width, breed]) => [breed, Number(width)]));
}

test("the analyst returns a chart of the CSV that it is given, or says that it has none", async () => {
  const script = steps(bash("head -1 /mnt/session/uploads/data.csv"), bash(drawing), ({ messages }) => ({
    text: `I charted ${unfenced(messages[2].text)}`,
  }));
  const sample = run("analyst.ts", script);
  expect(await sample.ended).toMatchObject({
    code: 0,
    stderr: "",
    stdout: expect.stringContaining("I charted year,breed,wool_kg"),
  });
  expect(barsIn(sample)).toEqual({ Merino: 1320, Romney: 1100, Shetland: 300, Suffolk: 440 });

  const csv = join(scratchFolder(), "mine.csv");
  writeFileSync(csv, "year,breed,wool_kg\n2024,Jacob,7\n2025,Jacob,5\n");
  const own = run("analyst.ts", script, csv, "And mine?");
  expect([(await own.ended).code, barsIn(own)]).toEqual([0, { Jacob: 12 }]);

  const idle = run("analyst.ts", steps({ text: "Here is your chart." }));
  expect(await idle.ended).toMatchObject({ code: 1, stderr: "The analyst made no chart.\n" });
  expect(existsSync(join(idle.cwd, "chart.svg"))).toBe(false);
});

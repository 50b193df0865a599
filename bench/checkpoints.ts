import { execFile } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { removeTree } from "../src/hand/cell.ts";
import { startDrover } from "./contenders.ts";
import { startHand } from "./hand.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

const sizes = [5000, 50_000];
const rounds = 15;

/** Files of 2 KB, 50 a folder. */
export const populate = (files: number) =>
  `for d in $(seq ${files / 50}); do mkdir d$d; head -c 102400 /dev/urandom | split -b 2048 - d$d/f; done`;

export async function benchCheckpoints(model: BenchModel): Promise<void> {
  heading("Checkpoints", "Drover", "git", "ratio");
  for (const files of sizes) await besideGit(files);
  await forks(model);
}

/** Both work on the same folder, in turn. Drover's time runs until its blob and row are synced. Git syncs neither. */
async function besideGit(files: number): Promise<void> {
  await using hand = await startHand();
  await using cleanUp = new AsyncDisposableStack();
  const repository = cleanUp.adopt(mkdtempSync(join(tmpdir(), "drover-bench-")), removeTree);
  const sandbox = await hand.open();
  const env = { PATH: process.env.PATH, GIT_DIR: repository, GIT_WORK_TREE: sandbox.workspace };
  const git = (script: string) => promisify(execFile)("sh", ["-c", script], { cwd: sandbox.workspace, env });
  const snapshot = () => git("git add -A && git write-tree");
  const compare = (label: string, ours: number, theirs: number) =>
    row(`${files} files: ${label}, ms`, ours, theirs, ours / theirs);

  const first = await sandbox.run(populate(files));
  const firstMs = await timed(() => sandbox.stored(first));
  await git("git init -q");
  // Git reads again any file that is as new as its index, to the second.
  await setTimeout(1100);
  compare("the first", firstMs, await timed(snapshot));

  const [ours, theirs]: [number[], number[]] = [[], []];
  for (let round = 1; round <= rounds; round++) {
    const id = await sandbox.run(`echo ${round} >> d${round}/faa`);
    ours.push(await timed(() => sandbox.stored(id)));
    theirs.push(await timed(snapshot));
  }
  compare("one changed", median(ours), median(theirs));

  const above = await hand.open({ packages: await sandbox.stored(await sandbox.run("true")) });
  const scans: number[] = [];
  for (let round = 1; round <= rounds; round++) {
    const id = await above.run(`echo ${round} >> d1/faa`);
    scans.push(await timed(() => above.captured(id)));
    await above.stored(id);
  }
  compare("one changed above a lower layer, scan", median(scans), median(theirs));
}

async function forks(model: BenchModel): Promise<void> {
  await using drover = await startDrover(model.url);
  heading("Forks, ms", "answer", "first turn");
  for (const files of [50, ...sizes]) {
    const script = (body: string) => {
      const step = count(body, '"tool_result"');
      if (step === 0) return { call: { name: "bash", input: { command: populate(files) } } };
      return step === 1 && body.includes("go on") ? { call: { name: "bash", input: { command: "ls d1/faa" } } } : {};
    };
    const origin = await drover.create(`anthropic/${model.add(script)}`);
    if (!(await (await drover.ready(origin))())) throw new Error("The origin failed.");
    const params = { session: origin };
    const events = await drover.client.get("/v1/sessions/:session/events", {
      params,
      query: { order: "desc", limit: 1 },
    });
    const body = { event_id: events.data[0]?.id ?? "" };
    let fork = { id: "" };
    const answers: number[] = [];
    for (let round = 0; round < rounds; round++)
      answers.push(
        await timed(
          async () => (fork = await drover.client.post("/drover/v1/sessions/:session/fork", { params, body })),
        ),
      );
    const turn = await drover.ready(fork.id, "go on");
    row(
      `${files} files`,
      median(answers),
      await timed(async () => (await turn()) || Promise.reject(new Error("The fork failed."))),
    );
  }
}

import { globSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { type Drover, startDrover } from "./contenders.ts";
import type { BenchModel, Turn } from "./model.ts";
import { heading, median, row, timed } from "./report.ts";

/** The benchmark's model counts a token for every four bytes of a request. */
const tokensIn = (body: string) => Math.ceil(body.length / 4);
const isSummary = (body: string) => body.includes("You write the summary");
const bash = (command: string): Turn => ({ call: { name: "bash", input: { command } } });
const printing = (step: number, chars: number) =>
  bash(`printf 'step ${step} %.0s' {1..${Math.ceil(chars / `step ${step} `.length)}}`);

/** Plays `work` by its count of steps, and keeps what it was sent. */
function worker(work: (step: number) => Turn) {
  const seen = { steps: 0, largest: 0, last: "", arrived: 0, bodies: [] as string[], keep: false };
  const script = (body: string): Turn => {
    seen.largest = Math.max(seen.largest, tokensIn(body));
    if (isSummary(body)) return { text: `## Goal\nGo on. ${"And so on. ".repeat(100)}` };
    Object.assign(seen, { last: body, arrived: performance.now() });
    if (seen.keep) seen.bodies.push(body);
    return work(seen.steps++);
  };
  return { seen, script };
}

async function turn(drover: Drover, id: string): Promise<number> {
  const go = await drover.ready(id);
  return timed(async () => {
    if (!(await go())) throw new Error("A session failed.");
  });
}

/** The database, and the pages that were paged out to sandboxes. */
function storedBytes({ data }: Drover): number {
  using database = new DatabaseSync(join(data, "drover.sqlite"), { readOnly: true });
  const pages = database
    .prepare("select page_count * page_size as bytes from pragma_page_count, pragma_page_size")
    .get();
  const files = globSync("hand/sandboxes/.cells/*/volume/files/mnt/**", { cwd: data });
  return files
    .map((path) => statSync(join(data, path)))
    .reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), Number(pages?.bytes));
}

export async function benchContext(model: BenchModel): Promise<void> {
  const config = {
    models: { small: { provider: "anthropic", id: "small", context_window: 16_000 } },
    limits: { steps_per_turn: 5000 },
  };
  await using drover = await startDrover(model.url, config);

  async function longTask(steps: number) {
    const { seen, script } = worker((step) => {
      if (step === 3) return bash("echo the gate code is $((4700 + 11)); printf 'filler %.0s' {1..290}");
      if (step === steps) return bash("grep -rh -m1 '^the gate code' /mnt/session/context/transcript");
      return step < steps ? printing(step, 2048) : {};
    });
    model.add(script, "small");
    const id = await drover.create("small");
    const before = storedBytes(drover);
    const ms = (await turn(drover, id)) / steps;
    return {
      id,
      seen,
      ms,
      bytes: (storedBytes(drover) - before) / steps,
      found: seen.last.includes("the gate code is 4711"),
    };
  }

  await longTask(400);
  const short = [await longTask(200), await longTask(200)];
  const long = await longTask(2000);
  const wakes: number[] = [];
  for (let round = 0; round < 21; round++) {
    const go = await drover.ready(long.id);
    const sent = performance.now();
    await go();
    wakes.push(long.seen.arrived - sent);
  }
  short.push(await longTask(200), await longTask(200), await longTask(200));
  const [ms, bytes] = [median(short.map((run) => run.ms)), median(short.map((run) => run.bytes))];
  heading("2 KB results in a 16,000-token window", "2,000 steps", "200 steps", "ratio");
  row("Time a step, ms", long.ms, ms, long.ms / ms);
  row("Stored bytes a step", long.bytes, bytes, long.bytes / bytes);
  row("Largest request, tokens", long.seen.largest, Math.max(...short.map((run) => run.seen.largest)));
  row("The fact from step 3 was found at the end", `${long.found}`, `${short.every((run) => run.found)}`);
  row("Waking it: message to first model request, ms", median(wakes));

  heading("30 steps with 2,500-token results", "target 8,000", "full history");
  const largest: number[] = [];
  for (const context_tokens of [8000, 1_000_000]) {
    const { seen, script } = worker((step) => (step < 30 ? printing(step, 10_000) : {}));
    await turn(drover, await drover.create(`anthropic/${model.add(script)}`, { context_tokens }));
    largest.push(seen.largest);
  }
  row("Largest request, tokens", ...largest);

  heading("200 steps with default settings", "2 KB results", "8 KB results");
  const shares: number[] = [];
  for (const chars of [2048, 8192]) {
    const { seen, script } = worker((step) => (step < 200 ? printing(step, chars) : {}));
    seen.keep = true;
    await turn(drover, await drover.create(`anthropic/${model.add(script)}`));
    shares.push(100 * repeatedShare(seen.bodies));
  }
  row("Prompt bytes that repeat the last prefix, %", ...shares);
}

/** In the order in which a provider caches: tools, system prompt, messages. Cache markers are no part of that. */
function repeatedShare(bodies: readonly string[]): number {
  let [repeated, total, previous] = [0, 0, ""];
  for (const body of bodies) {
    const { tools, system, messages } = JSON.parse(body) as Record<string, unknown>;
    const prompt = JSON.stringify([tools, system, messages], (key, value: unknown) =>
      key === "cache_control" ? undefined : value,
    );
    let same = 0;
    while (same < previous.length && prompt[same] === previous[same]) same++;
    [repeated, total, previous] = [repeated + same, total + prompt.length, prompt];
  }
  return repeated / total;
}

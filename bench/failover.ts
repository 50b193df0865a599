import { startDrover } from "./contenders.ts";
import { type BenchModel, count, type Turn } from "./model.ts";
import { heading, row } from "./report.ts";

const turns = 40;

export async function benchFailover(model: BenchModel): Promise<void> {
  const models = {
    main: { provider: "anthropic", id: "main", fallbacks: ["spare"] },
    spare: { provider: "anthropic", id: "spare" },
  };
  await using drover = await startDrover(model.url, { models });
  const work = (body: string): Turn => {
    const step = count(body, '"tool_result"');
    return step < 5 ? { call: { name: "bash", input: { command: `echo ${step}` } } } : {};
  };

  heading(`${turns} turns of 5 steps, with a fallback`, "turns failed", "first failed", "first asked");
  for (const [label, every] of [
    ["The first endpoint fails half of its requests", 2],
    ["The first endpoint fails all of them", 1],
  ] as const) {
    let [asked, refused, failed] = [0, 0, 0];
    model.add((body) => (++asked % every === 0 && ++refused ? { status: 500 } : work(body)), "main");
    model.add(work, "spare");
    for (let turn = 0; turn < turns; turn++)
      failed += Number(!(await (await drover.ready(await drover.create("main")))()));
    row(label, failed, refused, asked);
  }
}

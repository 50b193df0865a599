import { closeSync, fsyncSync, mkdtempSync, openSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../src/hand/cell.ts";
import { type Drover, startDrover } from "../contenders.ts";
import type { BenchModel } from "../model.ts";
import { heading, median, row, timed } from "../report.ts";
import { copySessions } from "./copies.ts";
import { sizeOr } from "./crowd.ts";

const few = 1000;
const originals = 10;
const starts = 7;
const runs = 31;

interface Filled {
  readonly data: string;
  readonly sessions: number;
  /** One whose sessions are all archived. */
  readonly pastAgent: string;
}

/** Each is a page of the same length in both stores. */
const lists: Record<string, (filled: Filled) => string> = {
  "The newest sessions": () => "/v1/sessions",
  "The oldest": () => "/v1/sessions?order=asc",
  "Those from before last month": () =>
    `/v1/sessions?created_at[lt]=${new Date(Date.now() - 30 * 86_400_000).toISOString()}`,
  "One agent's": () => "/v1/sessions?agent_id=agent_starter",
  "One agent's, which are all archived": ({ pastAgent }) => `/v1/sessions?agent_id=${pastAgent}`,
  "One end user's": () => "/v1/sessions?end_user=user-1",
  "Those that run, which is none": () => "/v1/sessions?statuses=running",
  "The console's list": () => "/drover/v1/sessions",
  "The console's list of those that run or wait": () => "/drover/v1/sessions?activities=running&activities=waiting",
  "The console's list of the archived agent's": ({ pastAgent }) => `/drover/v1/sessions?agent_id=${pastAgent}`,
  Approvals: () => "/drover/v1/approvals",
  Sandboxes: () => "/drover/v1/sandboxes",
  "The audit trail": () => "/drover/v1/audit",
  "One end user's trail, which is empty": () => "/drover/v1/audit?end_user=nobody",
  Quotas: () => "/drover/v1/quotas",
  "The queue": () => "/drover/v1/queues",
  Metrics: () => "/metrics",
};

/** A server whose store is large against one whose store is small. They take turns, so that other load weighs on both. */
export async function benchStored(model: BenchModel): Promise<void> {
  await using made = new AsyncDisposableStack();
  let asked = () => {};
  const scripted = model.add((body) => {
    asked();
    const runsCommand = body.includes("Write a file.") && !body.includes('"tool_result"');
    return runsCommand ? { call: { name: "bash", input: { command: "echo kept > notes.txt" } } } : {};
  });
  const stores = await Array.fromAsync([few, sizeOr(1_000_000)], (sessions) =>
    fill(made.adopt(mkdtempSync(join(tmpdir(), "drover-bench-")), removeTree), sessions, model.url, scripted),
  );

  async function compare<Side>(
    label: string,
    sides: Side[],
    times: number,
    measure: (side: Side, run: number) => Promise<number>,
  ) {
    const pairs = await Array.fromAsync({ length: times }, (_, run) =>
      Array.fromAsync(sides, (side) => measure(side, run)),
    );
    const [small = 0, large = 0] = sides.map((_, side) => median(pairs.map((pair) => pair[side] ?? Number.NaN)));
    row(label, small, large, large / small);
  }

  heading("Stored sessions, ms", ...stores.map(({ sessions }) => `${sessions}`), "ratio");
  row("The database, MB", ...stores.map(({ data }) => statSync(databaseOf(data)).size / 2 ** 20));
  // Every background job runs at the start, and one that read a whole table would hold up these answers.
  await compare("Start-up, until it has answered ten lists", stores, starts, async (filled) => {
    const start = performance.now();
    await using drover = await startDrover(model.url, {}, filled.data);
    for (let list = 0; list < 10; list++) await get(drover, "/v1/sessions");
    return performance.now() - start;
  });

  const servers = await Array.fromAsync(stores, async (filled) => ({
    ...filled,
    drover: made.use(await startDrover(model.url, {}, filled.data)),
  }));
  for (const [label, pathOf] of Object.entries(lists))
    await compare(label, servers, runs, (server) => timed(() => get(server.drover, pathOf(server))));

  await compare("Waking: message to first model request", servers, runs, async ({ drover }, run) => {
    // Each time another session, from all over the year, that this server has not read.
    const before = new Date(Date.now() - ((run + 1) / (runs + 2)) * 365 * 86_400_000).toISOString();
    const { data } = await drover.client.get("/v1/sessions", { query: { "created_at[lt]": before, limit: 1 } });
    const turn = await drover.ready(data[0]?.id ?? "", "And now?");
    const start = performance.now();
    let ms = Number.NaN;
    asked = () => void (ms = performance.now() - start);
    if (!(await turn())) throw new Error("A stored session failed.");
    return ms;
  });
}

const databaseOf = (data: string) => join(data, "drover.sqlite");

async function get({ url }: Drover, path: string): Promise<void> {
  const response = await fetch(url + path, { headers: { "x-api-key": "bench" } });
  const text = await response.text();
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${text}`);
}

/** Of each ten sessions one has run a command, four are an end user's, and three are archived. */
async function fill(data: string, sessions: number, modelUrl: string, scripted: string): Promise<Filled> {
  const pastAgent = await converse(data, modelUrl, `anthropic/${scripted}`);
  copySessions(databaseOf(data), sessions);
  // Or the kernel would still be writing it during the timing.
  const fd = openSync(databaseOf(data), "r");
  fsyncSync(fd);
  closeSync(fd);
  return { data, sessions, pastAgent };
}

async function converse(data: string, modelUrl: string, model: string): Promise<string> {
  await using drover = await startDrover(modelUrl, {}, data);
  const { client } = drover;
  const past = await client.post("/v1/agents", { body: { name: "Past", model } });
  for (let n = 0; n < originals; n++) {
    const isPast = n >= 7;
    const { id } = await client.post("/v1/sessions", {
      body: {
        agent: isPast ? past.id : { type: "agent_with_overrides", id: "agent_starter", model },
        environment_id: "env_starter",
        title: `Look into the failing build of branch feature-${n}`,
        metadata: { ticket: `OPS-${n}` },
        drover: n >= 1 && n <= 4 ? { end_user: `user-${n}` } : {},
      },
    });
    if (!(await (await drover.ready(id, n === 0 ? "Write a file." : "Hello."))())) throw new Error("A session failed.");
    if (isPast) await client.post("/v1/sessions/:session/archive", { params: { session: id } });
  }
  // Reading the trail brings it up to date.
  await get(drover, "/drover/v1/audit");
  return past.id;
}

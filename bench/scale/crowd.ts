// What the sections with very many sessions have in common.
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { Drover } from "../contenders.ts";

/** Each keeps its connection. A busy server takes only one new one in each turn of its event loop. */
const clients = 128;
const lookMs = 500;

/** `SESSIONS=200 npm run bench -- sandboxed` runs a section at another size. */
export function sizeOr(usual: number): number {
  const size = Number(process.env.SESSIONS ?? usual);
  assert(Number.isSafeInteger(size) && size > 0, "SESSIONS must be a whole number above 0.");
  return size;
}

/** A few at a time. */
export async function forEach<Item>(items: readonly Item[], work: (item: Item) => Promise<unknown>): Promise<void> {
  const left = items.values();
  const client = async () => {
    for (const item of left) await work(item);
  };
  await Promise.all(Array.from({ length: clients }, client));
}

export async function createMany(drover: Drover, count: number, model: string): Promise<string[]> {
  const ids: string[] = [];
  await forEach(Array.from({ length: count }), async () => ids.push(await drover.create(`anthropic/${model}`)));
  return ids;
}

export function send({ client }: Drover, session: string, text: string): Promise<unknown> {
  return client.post("/v1/sessions/:session/events", {
    params: { session },
    body: { events: [{ type: "user.message", content: [{ type: "text", text }] }] },
  });
}

export async function untilNoTurns({ client }: Drover, withinMs: number): Promise<void> {
  for (const deadline = performance.now() + withinMs; performance.now() < deadline; await setTimeout(lookMs)) {
    const { turns } = await client.get("/drover/v1/queues");
    if (turns.running + turns.waiting === 0) return;
  }
  throw new Error(`Turns were still under way after ${withinMs / 1000} s.`);
}

/**
 * Throws unless each log holds so many replies, no failed call, and a turn that the model ended. Returns how many model
 * requests failed on the way and were made again, and prints why.
 */
export async function requireFinished({ client }: Drover, ids: readonly string[], replies: number): Promise<number> {
  let retried = 0;
  const causes = new Set<string>();
  await forEach(ids, async (session) => {
    const { data } = await client.get("/v1/sessions/:session/events", { params: { session }, query: { limit: 1000 } });
    const failure = data.find((event) => event.type === "agent.tool_result" && event.is_error);
    assert(!failure, `${session} has a failed call: ${JSON.stringify(failure)}`);
    const ends = data.filter((event) => event.type === "span.model_request_end");
    assert.equal(ends.filter(({ is_error }) => !is_error).length, replies, `${session}'s replies`);
    retried += ends.length - replies;
    for (const event of data) if (event.type === "session.error") causes.add(event.error.message);
    const last = data.at(-1);
    assert(
      last?.type === "session.status_idle" && last.stop_reason.type === "end_turn",
      `${session} has not finished.`,
    );
  });
  for (const cause of causes) console.error(`A model request failed: ${cause}`);
  return retried;
}

/** Of a process and its threads, without its children. */
export function cpuMs(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ") ?? [];
  return (Number(fields[11]) + Number(fields[12])) * 10;
}

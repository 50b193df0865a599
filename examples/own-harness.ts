// A harness for long conversations. After each turn it appends one entry to a journal of its own, and it shows the
// model that journal in place of the earlier turns, so a prompt grows by a line a turn whatever the tools returned.
import { createDrover, defineHarness } from "drover";

interface Line {
  readonly turn: number;
  readonly asked: string;
  readonly answered: string;
}

const journal = defineHarness({
  name: "journal",
  initial: [] as readonly Line[],
  evolve: (lines, line: Line) => [...lines, line],

  decide({ state: lines, history, turnStart }, usual) {
    if (usual.type !== "end" || lines.at(-1)?.turn === turnStart) return usual;
    const asked = history.find(({ position }) => position === turnStart)?.text ?? "";
    const answered = history.at(-1)?.text ?? "";
    return { type: "append", entry: { turn: turnStart, asked: asked.slice(0, 200), answered: answered.slice(0, 200) } };
  },

  context({ state: lines, history, turnStart }) {
    const earlier = lines.map(({ asked, answered }) => `Earlier, the user said: ${asked}\nYou answered: ${answered}`);
    return { history: [...earlier, ...history.filter(({ position }) => position >= turnStart)] };
  },
});

await using drover = await createDrover({ data: process.argv[2] ?? "drover-data", harnesses: [journal] });
const { client } = drover;

const agent = await client.post("/v1/agents", {
  body: { name: "Companion", model: "default", drover: { harness: "journal" } },
});
const { id } = await client.post("/v1/sessions", { body: { agent: agent.id, environment_id: "env_starter" } });
const params = { session: id };

for (const text of ["My cat is called Miso.", "What is my cat called?"]) {
  const events = await client.follow(id);
  await client.post("/v1/sessions/:session/events", {
    params,
    body: { events: [{ type: "user.message", content: [{ type: "text", text }] }] },
  });
  for await (const event of events) {
    if (event.type === "session.error") console.error(event.error.message);
    if (event.type === "session.status_idle") break;
  }
}

const { data: log } = await client.get("/drover/v1/sessions/:session/log", { params });
for (const { fact } of log) if (fact.type === "harness.appended") console.log(JSON.stringify(fact.entry));

const { messages } = await client.get("/drover/v1/sessions/:session/context", { params });
console.log(`The last prompt: ${JSON.stringify(messages, null, 2)}`);

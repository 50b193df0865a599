// Prints the figures of docs/performance.md: node test/support/real-model/measure.ts 135M|360M|1.7B
import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { startLocalModel } from "../../../src/models/local/local-model.ts";
import { createOutbound } from "../../../src/net/fetch.ts";
import { realModelFile } from "../real-model.ts";
import { runTrial } from "./trial.ts";

const samples = [
  { file: "notes.txt", lines: 7, note: "secret.txt", word: "walnut" },
  { file: "todo.md", lines: 23, note: "hint.txt", word: "harbour" },
  { file: "data.csv", lines: 41, note: "answer.md", word: "violet" },
  { file: "server.log", lines: 12, note: "memo.txt", word: "pelican" },
];

const kinds: Record<string, (sample: (typeof samples)[number]) => [task: string, fact: string | number]> = {
  "count lines": ({ file, lines }) => [`How many lines does ${file} have?`, lines],
  "first line": ({ file, word }) => [`What is the first line of ${file}?`, word],
  "show a file": ({ note, word }) => [`What does the file ${note} say?`, word],
  "given command": ({ file, lines }) => [`Run \`wc -l ${file}\` and tell me how many lines the file has.`, lines],
};

await using scratch = await mkdtempDisposable(join(tmpdir(), "drover-measure-"));
for (const { file, lines, note, word } of samples) {
  await writeFile(join(scratch.path, file), `${word}\n${"more\n".repeat(lines - 1)}`);
  await writeFile(join(scratch.path, note), `${word}\n`);
}

const file = await realModelFile(z.enum(["135M", "360M", "1.7B"]).parse(process.argv[2]));
const outbound = createOutbound(process.env);
const model = startLocalModel({ file, env: process.env, outbound, report: console.error });
const endpoint = await model.ready();
const table: Record<string, { tasks: number; calls: number; facts: number }> = {};
for (const [kind, make] of Object.entries(kinds)) {
  const row = { tasks: samples.length, calls: 0, facts: 0 };
  for (const [task, fact] of samples.map(make)) {
    const { call, answer } = await runTrial(endpoint, { task, folder: scratch.path }).catch((error: Error) => ({
      call: undefined,
      answer: error.message,
    }));
    const holdsFact = (text = "") => new RegExp(`\\b${fact}\\b`, "i").test(text);
    if (call) row.calls++;
    if (holdsFact(call?.output) && holdsFact(answer)) row.facts++;
    console.log(task, JSON.stringify(call?.input), JSON.stringify(answer));
  }
  table[kind] = row;
}
console.table(table);
await model.stop();
await outbound.close();

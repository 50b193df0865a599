// `npm run chaos -- --seed 7 --sessions 200 --seconds 120`. docs/chaos.md says what it does.
import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { z } from "zod";
import { removeTree } from "../../src/hand/cell.ts";
import { clusterFolder } from "../cluster/cluster.ts";
import { callsOf, check, lostOutcome } from "./check.ts";
import { faultNames } from "./faults.ts";
import { runChaos } from "./run.ts";

const flags = z.strictObject({
  seed: z.coerce.number().int().default(randomInt(1_000_000)),
  sessions: z.coerce.number().int().min(1).max(2000).default(200),
  seconds: z.coerce.number().min(0).max(3600).default(120),
  fault: z.array(z.enum(faultNames)).default(faultNames),
});
const text = { type: "string" } as const;
const { values } = parseArgs({
  options: { seed: text, sessions: text, seconds: text, fault: { ...text, multiple: true } },
});
const parsed = flags.safeParse(values);
if (!parsed.success) {
  console.error(z.prettifyError(parsed.error));
  process.exit(2);
}

const { fault: faults, ...chaos } = parsed.data;
const folder = clusterFolder();
const say = (line: string) => console.log(`${(performance.now() / 1000).toFixed(0).padStart(4)} s  ${line}`);
say(`seed ${chaos.seed}, ${chaos.sessions} sessions, in ${folder}`);
const evidence = await runChaos({ ...chaos, faults, folder, say });

const calls = evidence.sessions.flatMap(({ log }) => callsOf(log));
const total = (what: "acknowledged" | "streamed") =>
  evidence.sessions.reduce((sum, session) => sum + session[what].length, 0);
const said = (pattern: RegExp) => calls.filter(({ output }) => pattern.test(output)).length;
console.log(`
${evidence.faults.length} faults, ${total("acknowledged")} messages, ${total("streamed")} events, ${calls.length} commands.
${said(lostOutcome)} commands had an unknown outcome, and ${said(/The sandbox was (lost|restored)/)} results told of a sandbox that was made anew.
`);
const verdicts = Object.entries(check(evidence));
for (const [promise, broken] of verdicts) {
  console.log(broken.length === 0 ? `ok    ${promise}` : `FAIL  ${promise}, ${broken.length} times`);
  for (const line of broken.slice(0, 10)) console.log(`        ${line}`);
}
if (verdicts.every(([, broken]) => broken.length === 0)) await removeTree(folder);
else {
  writeFileSync(join(folder, "evidence.json"), JSON.stringify(evidence));
  writeFileSync(join(folder, "printed.log"), evidence.printed);
  console.log(`\nThe cluster's data, evidence.json and printed.log are kept in ${folder}.`);
  process.exitCode = 1;
}

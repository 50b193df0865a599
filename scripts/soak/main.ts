// `npm run soak -- --seed 7 --minutes 20`. docs/chaos.md says what it does.
import { randomInt } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { z } from "zod";
import { removeTree } from "../../src/hand/cell.ts";
import { runSoak } from "./run.ts";
import { gaugeNames, judge, type Sample } from "./verdict.ts";

const flags = z.strictObject({
  seed: z.coerce.number().int().default(randomInt(1_000_000)),
  // A shorter run has too few samples to judge.
  minutes: z.coerce.number().min(6).max(1440).default(20),
  leak: z.boolean().default(false),
});
const { values } = parseArgs({
  options: { seed: { type: "string" }, minutes: { type: "string" }, leak: { type: "boolean" } },
});
const parsed = flags.safeParse(values);
if (!parsed.success) {
  console.error(z.prettifyError(parsed.error));
  process.exit(2);
}

const folder = mkdtempSync(join(tmpdir(), "drover-soak-"));
const shown = (value: number) => (Number.isInteger(value) ? `${value}` : value.toFixed(1));
console.log(`seed ${parsed.data.seed}, ${parsed.data.minutes} minutes, in ${folder}. Memory and disk are in MB.\n`);
console.log(["second", ...gaugeNames, "killed"].join("  "));
const onSample = (sample: Sample, kills: readonly string[]) => {
  const cells = gaugeNames.map((name) => shown(sample[name]).padStart(name.length));
  console.log([(performance.now() / 1000).toFixed(0).padStart(6), ...cells, kills.join(", ")].join("  "));
};
const run = await runSoak({ ...parsed.data, folder, onSample });

const kills = Map.groupBy(run.kills, (target) => target).entries();
const killed = kills.map(([target, all]) => `${all.length} of a ${target}`).toArray();
console.log(`\n${run.sessions} sessions, ${run.calls} calls. Kills: ${killed.join(", ")}.\n`);
const verdicts: [promise: string, broken: string[]][] = [
  ["every job finished", run.troubles],
  ["the server printed no fault", run.printed.match(/^.*\n\s+at .*|^.*Warning.*/gm) ?? []],
  ["nothing is left of what was deleted", run.leftovers],
  ...judge(run.samples, run.firstCalm).map(({ name, from, to, slack, isFlat }): [string, string[]] => [
    `${name} stayed flat: from ${shown(from)} to ${shown(to)}`,
    isFlat ? [] : [`It may rise by ${slack}, and needs six samples.`],
  ]),
];
for (const [promise, broken] of verdicts) {
  console.log(`${broken.length === 0 ? "ok  " : "FAIL"}  ${promise}`);
  for (const line of broken.slice(0, 10)) console.log(`        ${line.slice(0, 500)}`);
}
if (verdicts.every(([, broken]) => broken.length === 0)) await removeTree(folder);
else {
  writeFileSync(join(folder, "printed.log"), run.printed);
  console.log(`\nThe data and printed.log are kept in ${folder}.`);
  process.exitCode = 1;
}

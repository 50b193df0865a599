// Runs Schemathesis against a real server. Its arguments are Python, its folder of packages, and more of Schemathesis's flags.
import assert from "node:assert";
import { createServer } from "node:http";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, launch } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";
import { openLoopback } from "../support/site.ts";
import { Relay } from "./api-relay.ts";
import { requireOwnNetwork, runs } from "./support.ts";

requireOwnNetwork();
const [python, PYTHONPATH, ...more] = process.argv.slice(2);
await using rig = await new Rig().start({ config: openLoopback });
const relay = new Relay(rig);
using listening = await onLoopback(createServer(relay.handle));

const { home, url } = rig.server;
const { seed, numRuns } = runs(20);
const flags = [
  ["--url", `http://127.0.0.1:${listening.port}`],
  ["--checks", "not_a_server_error,response_schema_conformance"],
  ["--seed", `${seed}`, "--max-examples", `${numRuns}`],
  ["--suppress-health-check", "all", "--warnings", "off", "--generation-database", "none"],
  ["--request-timeout", "60", "--no-shrink", "--continue-on-failure", "--no-color"],
].flat();

async function schemathesis(...own: string[]) {
  const args = ["-m", "schemathesis.cli", "run", `${url}/openapi.json`, ...flags, ...own, ...more];
  const { child, ended } = launch(python, args, { cwd: home, env: cleanEnv(home, { PYTHONPATH }) });
  child.stdout.pipe(process.stdout, { end: false });
  child.stderr.pipe(process.stderr, { end: false });
  return (await ended).code;
}

// To try each bound of each field takes many thousands of requests where a body can hold an agent or a list of events.
const { paths } = (await rig.http("GET", "/openapi.json")).body;
const large = Object.values(paths)
  .flatMap(Object.values)
  .filter(({ requestBody }) => JSON.stringify(requestBody ?? "").length > 5000);
const codes = [
  await schemathesis("--phases", "fuzzing"),
  await schemathesis(
    "--phases",
    "coverage",
    ...large.map(({ operationId }) => `--exclude-operation-id=${operationId}`),
  ),
];
console.log(`Bounds were not tried for ${large.map(({ operationId }) => operationId).join(", ")}.`);

const all = [...relay.statuses];
const byStatus = Map.groupBy(all.flatMap(([, statuses]) => statuses).sort(), (status) => status);
console.log(`Replies: ${[...byStatus].map(([status, same]) => `${same.length} of ${status}`).join(", ")}.`);
const lacking = (isWanted: (status: number) => boolean) =>
  all.flatMap(([name, statuses]) => (statuses.some(isWanted) ? [] : name));
console.log(`Of ${all.length} routes, these never succeeded:`, lacking((status) => status < 300).join(", "));
assert.deepEqual(relay.failures, []);
assert.deepEqual(
  lacking((status) => ![401, 403, 404].includes(status)),
  [],
  "routes that were never reached",
);
assert.deepEqual(codes, [0, 0]);

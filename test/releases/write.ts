// `npm run fixture` adds this version's data folder to those that every later version must open.
import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { gzipSync } from "node:zlib";
import { routes } from "../../src/api/routes.ts";
import { droverVersion } from "../../src/host/version.ts";
import { jwksPath } from "../../src/vault/signing.ts";
import { Holder } from "../identity/support.ts";
import { isAlive, root, until } from "../support/processes.ts";
import { Rig } from "../support/rig.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { site } from "../support/site.ts";
import { furnish } from "./furnish.ts";
import { type Recorded, read, releasesFolder, startAt } from "./support.ts";

const archive = join(releasesFolder, `${droverVersion()}.tar.gz`);
if (existsSync(archive)) {
  console.error(`${archive} exists. Remove it first, but only if that version has not been released.`);
  process.exit(1);
}

/** They wait, change something, tell of the running server, or pack their reply in a way that may change. */
const unrecorded =
  /stream$|\/ports\/|\/poll$|\/stats$|\/(nodes|queues|hands|cards|models|volumes|overview|verify|search|context|export|transcript|workspace|file)$/;
const readable = routes.flatMap(({ method, path }) => (method === "GET" && !unrecorded.test(path) ? path : []));

/** Reads every route, with each id that the listing above it gives. */
async function crawl(holder: Holder): Promise<Record<string, Json>> {
  const replies: Record<string, Json> = {};
  const take = async (path: string) => (replies[path] ??= await read(holder, path));
  async function visit(path: string): Promise<unknown> {
    const [, above, rest] = /^(.*?)\/:\w+(.*)/.exec(path) ?? [];
    if (!above) return take(path);
    const isArchivable = /^\/v1\/(agents|sessions)$/.test(above.replace("/drover", ""));
    const own = isArchivable ? `${above.replace("/drover", "")}?include_archived=true` : above;
    const { body } = await take(own).then((reply) => (reply.status === 200 ? reply : take(own.replace("/drover", ""))));
    for (const { id, key } of body.data ?? []) if (id ?? key) await visit(`${above}/${id ?? key}${rest}`);
  }
  for (const path of [...readable, jwksPath]) await visit(path);
  return Object.fromEntries(Object.entries(replies).filter(([, { status }]) => status === 200));
}

await using rig = new Rig();
using receiver = await site((response) => response.end());
const [began, offset] = [Date.parse("2026-06-01T00:00:00Z"), Date.now()];
const { server } = rig;
mkdirSync(server.data, { mode: 0o700 });
writeFileSync(join(server.data, "master.key"), `${btoa("a made-up master key, for a test")}\n`, { mode: 0o600 });
await startAt(rig, began, ["127.0.0.1"]);
const names = await furnish(rig, receiver.url);

// Until background work has caught up.
const crawlAll = async () => ({
  default: await crawl(new Holder(rig)),
  acme: await crawl(new Holder(rig, {}, "acme")),
});
let replies = await crawlAll();
for (let tries = 1, earlier = {}; !isDeepStrictEqual(replies, earlier); tries++) {
  if (tries > 3) assert.deepStrictEqual(replies, earlier);
  [earlier, replies] = [replies, await setTimeout(3000).then(crawlAll)];
}
const hand = server.handPid;
await server.stop();
await until(() => !isAlive(hand));

const recorded: Recorded = { at: began + Date.now() - offset, due: "2026-06-01T09:00:01Z", names, replies };
writeFileSync(join(server.home, "recorded.json"), JSON.stringify(recorded, null, 1));
const tar = execFileSync("tar", ["-c", "--numeric-owner", "--owner=0", "--group=0", "data", "recorded.json"], {
  cwd: server.home,
  maxBuffer: 2 ** 30,
});
for (const word of [server.home, root, `${homedir()}/`, `"${hostname()}"`])
  assert(
    !tar.includes(word),
    `The folder names this machine: ${tar.toString("utf8", tar.indexOf(word) - 99, tar.indexOf(word) + 99)}`,
  );
mkdirSync(releasesFolder, { recursive: true });
writeFileSync(archive, gzipSync(tar, { level: 9 }));
console.log(`Wrote ${archive}, with ${Object.values(replies).flatMap(Object.keys).length} replies.`);

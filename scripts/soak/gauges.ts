// Looks at the processes, the kernel and the data folder without asking Drover.
import { spawnSync } from "node:child_process";
import { existsSync, globSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { until } from "../cluster/launch.ts";
import type { Node } from "../cluster/nodes.ts";
import type { Sample } from "./verdict.ts";

const MB = 2 ** 20;

/** What is looked at may end or be removed meanwhile. */
function unlessGone<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ESRCH", "EINVAL", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

const readProc = (pid: number, file: string) => unlessGone(() => readFileSync(`/proc/${pid}/${file}`, "utf8")) ?? "";

export function handOf(data: string): number | undefined {
  const pid = Number(unlessGone(() => readFileSync(join(data, "hand", "hand.pid"), "utf8")));
  return readProc(pid, "cmdline").includes(data) ? pid : undefined;
}

/** Those that work in the folder or in a sandbox there, with their children, dead or alive. */
export function processesIn(folder: string) {
  const all = readdirSync("/proc")
    .map(Number)
    .filter(Boolean)
    .map((pid) => {
      const places = `${unlessGone(() => readlinkSync(`/proc/${pid}/cwd`))}/ ${readProc(pid, "mountinfo")}`;
      const [, name = "", parent] = /\((.*)\) \S (\d+)/s.exec(readProc(pid, "stat")) ?? [];
      return { pid, name, parent: Number(parent), isThere: places.includes(`${basename(folder)}/`) };
    });
  const there = new Set(all.filter(({ isThere }) => isThere).map(({ pid }) => pid));
  return all.filter(({ pid, parent }) => there.has(pid) || there.has(parent));
}

async function memoryOf(pid: number, workingFolder: string) {
  const file = join(workingFolder, "memory.json");
  rmSync(file, { force: true });
  process.kill(pid, "SIGUSR2");
  await until(() => existsSync(file));
  const { rss, heap } = JSON.parse(readFileSync(file, "utf8")) as { rss: number; heap: number };
  return { rss: rss / MB, heap: heap / MB, descriptors: readdirSync(`/proc/${pid}/fd`).length };
}

/** The logs, in the wide sense: what is meant to grow with the work that has been done, or is kept for a set time. */
const logTables =
  /^(entries|snapshots|segments|holds|staged_folders|audit_.*|rollup.*|memory_versions|idempotency_keys|webhook_deliveries|sign_ins|sqlite_.*)$/;
const logFiles = /^data\/(blobs|drover\.sqlite)|journal\.sqlite-wal/;

function withDatabase<T>(folder: string, read: (query: (text: string) => Record<string, unknown>[]) => T): T {
  using database = new DatabaseSync(join(folder, "data", "drover.sqlite"), { readOnly: true, timeout: 10_000 });
  return read((text) => database.prepare(text).all());
}

const tablesQuery = "select name from pragma_table_list where type = 'table' and schema = 'main'";

/** `hands` are all that have run. */
export async function takeSample(folder: string, node: Node, hands: readonly number[]): Promise<Sample> {
  const server = node.running?.child.pid ?? Number.NaN;
  const hand = hands.at(-1) ?? Number.NaN;
  const [ofServer, ofHand] = [await memoryOf(server, folder), await memoryOf(hand, join(folder, "data", "hand"))];
  const groups = hands.flatMap((pid) =>
    readProc(server, "cgroup")
      .trim()
      .split("\n")
      .flatMap((line) => {
        const [, controllers = "", path = ""] = line.split(":");
        const own = `/sys/fs/cgroup/{${controllers},unified,.}${path}`;
        return globSync([`${own}/drover-*-${pid}/**/cgroup.procs`, `${own}/../drover-*-${pid}/**/cgroup.procs`]);
      }),
  );
  const files = spawnSync("find", [folder, "-printf", "%P %b\n"], { encoding: "utf8", maxBuffer: 2 ** 30 })
    .stdout.trimEnd()
    .split("\n")
    .filter((line) => !logFiles.test(line));
  const blocks = files.map((line) => Number(line.split(" ").at(-1)));
  const rows = withDatabase(folder, (query) =>
    query(tablesQuery)
      .filter(({ name }) => !logTables.test(String(name)))
      .map(({ name }) => Number(query(`select count(*) as count from "${String(name)}"`)[0]?.count)),
  );
  // How many connections our client keeps open is no matter of the server's. One that it has closed still counts.
  const established = new RegExp(`: 0100007F:${node.port.toString(16).toUpperCase()} \\S+ 01 `, "g");
  const kept = readProc(server, "net/tcp").match(established)?.length ?? 0;
  const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
  return {
    "server heap": ofServer.heap,
    "server rss": ofServer.rss,
    "server fds": ofServer.descriptors - kept,
    "hand heap": ofHand.heap,
    "hand rss": ofHand.rss,
    "hand fds": ofHand.descriptors,
    processes: processesIn(folder).length,
    cgroups: new Set(groups).size,
    mounts: readProc(hand, "mountinfo")
      .split("\n")
      .filter((line) => line.includes(basename(folder)) || line.includes("drover-sandboxes")).length,
    files: files.length,
    disk: (sum(blocks) * 512) / MB,
    rows: sum(rows),
  };
}

/** What is left of sessions and uploads that have all been deleted. */
export function findLeftovers(folder: string): string[] {
  const lasting = /^(audit_.*|staged_folders|idempotency_keys|webhook_deliveries|memory_versions)$/;
  return withDatabase(folder, (query) => {
    const tables = query(tablesQuery).map(({ name }) => String(name));
    const rows = tables
      .filter((name) => !lasting.test(name))
      .flatMap((name) => query(`select * from "${name}"`).map((row) => `${name} ${JSON.stringify(row)}`));
    // A checkpoint that was stored but never named waits out a grace time, and must have a row that says until when.
    const segments = query("select * from segments");
    const builtOn = new Set(segments.map(({ previous }) => previous));
    // So must what a kill has left of an upload.
    const stagedFolders = query("select folder from staged_folders").map(({ folder }) => basename(String(folder)));
    const known = new Set([...segments.map(({ digest }) => digest), ...stagedFolders]);
    return [
      ...rows.filter((row) => /(sesn|sbx)_/.test(row)),
      ...segments.filter((row) => !row.loose_at && !builtOn.has(row.digest)).map((row) => JSON.stringify(row)),
      ...globSync("data/blobs/*/*/*", { cwd: folder }).filter((path) => !known.has(basename(path))),
      ...globSync("data/hand/sandboxes/*/sbx_*", { cwd: folder }),
    ];
  });
}

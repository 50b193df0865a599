import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { merged } from "../../src/blobs/trees/merge.ts";
import { exclusionsOf } from "../../src/hand/checkpoints/exclusions.ts";
import { limits } from "../../src/protocol/limits.ts";
import { bench } from "./bench.ts";

const bytes = (path) => Buffer.from(path, "latin1");

/** Everything about a tree, read with none of the product's code. Hard links show as the first path of their group. */
function describeTree(root) {
  const firstOf = new Map();
  const visit = (path) =>
    fs
      .readdirSync(bytes(root + path), "latin1")
      .sort()
      .flatMap((name) => {
        const inner = `${path}/${name}`;
        const location = bytes(root + inner);
        const stats = fs.lstatSync(location);
        const common = { path: inner, mode: stats.mode.toString(8), mtime: stats.mtimeMs };
        if (stats.isSymbolicLink()) return { ...common, target: fs.readlinkSync(location, "latin1") };
        if (stats.isDirectory()) return [common, ...visit(inner)];
        if (!stats.isFile()) return common;
        if (!firstOf.has(stats.ino)) firstOf.set(stats.ino, inner);
        return { ...common, content: fs.readFileSync(location, "base64"), first: firstOf.get(stats.ino) };
      });
  return visit("");
}

/** Times come back to the microsecond. */
const alike = (tree) => tree.map((entry) => ({ ...entry, mtime: expect.closeTo(entry.mtime, 2) }));

const name = fc.constantFrom("a", "b", "a.b", ".git", "-r f", "new\nline", "\xff\xfe", "\xc3\xa9", "L".repeat(200));
const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((names) => names.join("/"));
const operation = fc.record({
  kind: fc.constantFrom(
    "write",
    "write",
    "append",
    "overwrite",
    "mkdir",
    "remove",
    "move",
    "symlink",
    "link",
    "chmod",
    "touch",
    "capture",
    "capture",
    "store",
  ),
  path,
  other: path,
  /** Which of the present paths to work on, so that most operations make sense. */
  pick: fc.nat(),
  content: fc.uint8Array({ maxLength: 40 }),
  mode: fc.constantFrom(0o700, 0o755, 0o744, 0o4711, 0o1777, ...(process.getuid() === 0 ? [0, 0o555, 0o644] : [])),
});

function apply(root, { kind, content, mode, pick, ...paths }) {
  const present = describeTree(root).filter((entry) => entry.first || !["link", "append", "overwrite"].includes(kind));
  const picked = bytes(root + (present[pick % present.length]?.path ?? "/a"));
  const at = ["write", "mkdir", "move", "symlink", "link"].includes(kind) ? bytes(`${root}/${paths.path}`) : picked;
  const makeParent = (location) => fs.mkdirSync(location.subarray(0, location.lastIndexOf("/")), { recursive: true });
  const operations = {
    write: () => fs.writeFileSync(at, content),
    append: () => fs.appendFileSync(at, content),
    // The same size, and then the same time: only the inode's own time tells.
    overwrite() {
      const { size, atime, mtime } = fs.statSync(at);
      fs.writeFileSync(at, Buffer.alloc(size, content[0] ?? 7));
      fs.utimesSync(at, atime, mtime);
    },
    mkdir: () => fs.mkdirSync(at),
    remove: () => fs.rmSync(at, { recursive: true }),
    move: () => fs.renameSync(picked, at),
    // It leads into the tree or nowhere, as the other operations follow it.
    symlink: () => fs.symlinkSync(bytes(pick % 3 ? paths.other : `/no/such/folder/${paths.other}`), at),
    link: () => fs.linkSync(picked, at),
    chmod: () => fs.chmodSync(at, mode),
    touch: () => fs.lutimesSync(at, 1, content.length * 1e7 + 0.5),
  };
  try {
    makeParent(at);
    operations[kind]();
  } catch (error) {
    // As for a real command, an operation that makes no sense there just fails.
    if (!error.syscall && !error.code) throw error;
  }
}

test("any sequence of file operations, checkpointed and restored, gives the same tree", async () => {
  const kinds = new Set();
  const property = fc.asyncProperty(
    fc.array(operation, { minLength: 20, maxLength: 60 }),
    fc.boolean(),
    async (operations, settles) => {
      const { files, checkpoints, store, restore } = bench();
      const expected = new Map();
      for (const each of [...operations, { kind: "capture" }]) {
        if (each.kind === "store") await store([...expected.keys()]);
        else if (each.kind !== "capture") apply(files, each);
        else {
          // Files that have stood for a while are trusted by their stamps, and fresh ones are not.
          if (settles) await new Promise((resolve) => setTimeout(resolve, 25));
          await checkpoints.capture(`c${expected.size}`);
          expected.set(`c${expected.size}`, describeTree(files));
        }
      }
      const captured = await store([...expected.keys()]);
      for (const [id, tree] of expected) {
        expect(describeTree(await restore(captured[id].tree)), id).toEqual(alike(tree));
        for (const entry of tree)
          kinds.add(
            entry.target ? "link" : entry.first ? (entry.first === entry.path ? "file" : "hard link") : "folder",
          );
      }
    },
  );
  await fc.assert(property, {
    seed: Number(process.env.TREES_SEED ?? 1),
    numRuns: Number(process.env.TREES_RUNS ?? 25),
  });
  expect(kinds).toEqual(new Set(["file", "folder", "link", "hard link"]));
}, 600_000);

test("only what is new is stored: nothing for no change, and no content for a copy, a move or the rest of a large file", async () => {
  const { files, checkpoints, segments, store, restore } = bench();
  const storedBy = async (id, command) => {
    execFileSync("sh", ["-c", command], { cwd: files });
    const before = segments.length;
    await checkpoints.capture(id);
    const { tree } = (await store([id]))[id];
    return { tree, size: segments.slice(before).reduce((total, { size }) => total + size, 0) };
  };
  expect((await storedBy("a", "head -c 20M /dev/urandom > large; mkfifo pipe")).size).toBeGreaterThan(20 * 2 ** 20);
  expect(segments.length).toBe(3);
  expect((await storedBy("b", "true")).size).toBe(0);
  expect((await storedBy("c", "cp large copy; mkdir d; mv large d")).size).toBeLessThan(5000);
  const { tree, size } = await storedBy("d", "printf x | dd of=copy bs=1 seek=5000000 conv=notrunc status=none");
  expect(size).toBeLessThan(limits.chunkBytes + 5000);
  execFileSync("diff", ["-r", "-x", "pipe", files, await restore(tree)]);
});

test("where checkpoints expire, a run that is mostly outdated gives way to a new one", async () => {
  const { files, checkpoints, segments, store, restore } = bench({ compacts: true });
  let last;
  for (const id of ["a", "b", "c", "d", "e", "f"]) {
    execFileSync("sh", ["-c", "head -c 3M /dev/urandom > f"], { cwd: files });
    await checkpoints.capture(id);
    last = (await store([id]))[id];
  }
  expect(segments.map(({ previous }) => previous === null)).toEqual([true, false, false, false, false, true]);
  execFileSync("diff", ["-r", files, await restore(last.tree)]);
});

test("a file or path past its limit is left out by name, and the rest is kept", async () => {
  const { files, checkpoints, store, restore } = bench();
  const deep = `for i in $(seq 25); do mkdir ${"d".repeat(200)}; cd d*; done`;
  execFileSync("bash", ["-c", `echo kept > f; truncate -s ${limits.checkpointFileBytesMax + 1} huge; ${deep}`], {
    cwd: files,
  });
  await checkpoints.capture("a");
  const { tree, left_out } = (await store(["a"])).a;
  expect(left_out.sort()).toEqual([expect.stringMatching(/^\/ddd/), "/huge"]);
  expect(fs.readFileSync(join(await restore(tree), "f"), "utf8")).toBe("kept\n");
});

test("an upper layer hides what it whites out, covers with a file, or marks opaque", () => {
  const [folder, file] = [
    { type: "folder", mode: 0o755, mtime: 0 },
    { type: "file", mode: 0o644, mtime: 0, size: 0, chunks: [] },
  ];
  const lower = new Map(
    ["gone", "covered", "opaque", "plain"].flatMap((each) => [
      [each, folder],
      [`${each}/old`, file],
    ]),
  );
  const upper = new Map(
    Object.entries({
      gone: { type: "whiteout" },
      covered: file,
      opaque: { ...folder, opaque: true },
      "opaque/new": file,
      plain: folder,
    }),
  );
  expect([...merged([lower, upper]).keys()].sort()).toEqual(["covered", "opaque", "opaque/new", "plain", "plain/old"]);
});

test.each([
  ["node_modules", "workspace/a/node_modules", "workspace/node_modules2"],
  ["*.pyc", "workspace/.a/b.pyc", "workspace/pyc"],
  ["target/debug/", "workspace/target/debug", "workspace/a/target/debug"],
  ["lib", "workspace/lib", "var/lib"],
  ["~/.cache", "home/agent/.cache", "workspace/.cache"],
  ["/var/cache/*", "var/cache/apt", "var/cache"],
])("the exclusion %s matches %s and not %s", (pattern, inside, outside) => {
  expect([inside, outside].map(exclusionsOf([pattern]))).toEqual([true, false]);
});

test("holes come back as holes", async () => {
  const { files, checkpoints, store, restore } = bench();
  const script = "truncate -s 64M empty ends; printf x >> ends; echo y > begins; truncate -s 9M begins; ln begins twin";
  execFileSync("sh", ["-c", script], { cwd: files });
  await checkpoints.capture("a");
  const restored = await restore((await store(["a"])).a.tree);
  execFileSync("diff", ["-r", files, restored]);
  expect(Number.parseInt(execFileSync("du", ["-sk", restored], { encoding: "utf8" }), 10)).toBeLessThan(1200);
});

test("after a capture has failed, or the server has lost part of a run, the next builds on nothing", async () => {
  const { files, checkpoints, segments, store, restore } = bench();
  execFileSync("sh", ["-c", "head -c 9M /dev/urandom > f; touch ../spool"], { cwd: files });
  await checkpoints.capture("a");
  expect((await store(["a"])).a).toHaveProperty("problem");
  fs.rmSync(join(files, "..", "spool"));
  await checkpoints.capture("b");
  expect((await checkpoints.next({ ids: ["b"] })).segment.previous).toBeNull();
  expect(await checkpoints.next({ ids: ["b"], broken: true })).toMatchObject({
    captured: { b: { problem: expect.any(String) } },
    latest: null,
  });
  await checkpoints.capture("c");
  const { tree } = (await store(["c"])).c;
  expect(segments.at(-2).previous).toBeNull();
  execFileSync("diff", ["-r", files, await restore(tree)]);
});

test("a layer that is large enough for a second thread has each change found, in either half", async () => {
  const { files, checkpoints, store, restore } = bench();
  const change = async (id, script) => {
    execFileSync("bash", ["-c", `${script}; sleep 0.05`], { cwd: files });
    await checkpoints.capture(id);
  };
  await change("a", `mkdir a m z; touch {a,m,z}/{1..${limits.scanThreadEntries / 2}}`);
  await change("b", "for d in a z; do echo x > $d/1; rm $d/2; chmod 700 $d/3; done; mv m moved; ln -s moved m");
  await change("c", "echo y | tee a/4 z/4");
  expect(describeTree(await restore((await store(["c"])).c.tree))).toEqual(alike(describeTree(files)));
});

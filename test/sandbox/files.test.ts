import { describe, expect, test } from "vitest";
import { png } from "../support/images.ts";
import { ofType, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const read = (file_path: string, view_range?: number[]) => ({ name: "read", input: { file_path, view_range } });
const write = (file_path: string, content: string) => ({ name: "write", input: { file_path, content } });
const edit = (file_path: string, old_string: string, new_string: string, replace_all?: boolean) => ({
  name: "edit",
  input: { file_path, old_string, new_string, replace_all },
});
const glob = (pattern: string, path?: string) => ({ name: "glob", input: { pattern, path } });
const grep = (pattern: string, path?: string) => ({ name: "grep", input: { pattern, path } });

describe("read and write", () => {
  test.each(["plain.txt", "new/deep/folder/f", "-rf", "it's a $(touch x) `f`\n*", "/tmp/日本語"])(
    "round-trip %j",
    async (path) => {
      const content = "line 'one'\n$HOME \\ 😀\r\nno newline";
      expect((await rig.calls(write(path, content), read(path), bash("ls x")))[1]).toBe(content);
    },
  );

  test("read gives ranges of lines, without a BOM", async () => {
    const results = await rig.calls(
      write("f", "\ufeff1\n2\n3\n4\n"),
      read("f", [1, 2]),
      read("f", [3, -1]),
      read("f", [9, 0]),
      read("f", [3, 2]),
    );
    expect(results.slice(1)).toEqual([
      "1\n2\n",
      "3\n4\n",
      "(f has no line 9)",
      expect.stringContaining("view_range must be"),
    ]);
  });

  test("read says why it cannot", async () => {
    const made = bash("mkfifo pipe; head -c 9 /dev/zero > binary; touch empty; echo no > fake.png");
    const results = await rig.calls(
      made,
      ...["absent", ".", "pipe", "/dev/zero", "binary", "empty", "fake.png"].map((path) => read(path)),
    );
    expect(results.slice(1)).toEqual([
      "absent does not exist.",
      ". is a folder.",
      "pipe is not a regular file.",
      "/dev/zero is not a regular file.",
      "binary is not UTF-8 text. Use bash to look into it.",
      "(the file is empty)",
      "fake.png is not a readable image.",
    ]);
  });

  test("read cuts a long file, and says where to go on", async () => {
    const [, result] = await rig.calls(bash("yes 123456789 | head -n 50000 > long"), read("long"));
    expect(result).toMatch(/\[Cut at 100000 bytes, in line 10001\. Use view_range to read on\.\]$/);
  });

  test("read shows an image to the model, with the type that it really has", async () => {
    const session = await rig.session(steps(bash(`base64 -d <<< ${png(2, 2)} > picture.jpg`), read("picture.jpg")));
    const events = await session.turn();
    expect(ofType(events, "agent.tool_result")[1].content).toEqual([
      { type: "image", source: { type: "base64", media_type: "image/png", data: png(2, 2) } },
    ]);
    expect(session.requests[2]?.messages.at(-1)?.images).toBe(1);
  });

  test("write keeps a file's mode and its links, and leaves no draft", async () => {
    const results = await rig.calls(
      bash("echo old > real; chmod 750 real; ln -s real link"),
      write("link", "new"),
      write("/usr/bin/x", ""),
      bash("stat -c '%a %F' real link; cat real; ls -A"),
    );
    expect(results[2]).toContain("Read-only file system");
    expect(results[3]).toBe("750 regular file\n777 symbolic link\nnewlink\nreal\n");
  });
});

describe("edit", () => {
  test("keeps a BOM, CRLF and bytes that are not UTF-8", async () => {
    const script = steps(
      bash(String.raw`printf '\xef\xbb\xbfa\r\nb\r\n\xe9' > f`),
      edit("f", "a\nb", "a\nc"),
      bash("od -An -tx1 f"),
    );
    const session = await rig.session(script);
    expect(resultsOf(await session.turn())[2]?.trim()).toBe("ef bb bf 61 0d 0a 63 0d 0a e9");
    await session.expectUsable();
  });

  test("lands six edits of one reply, in order", async () => {
    const calls = [
      write("f", "1\n2\n3\n4\n5\n6\n"),
      ...[1, 2, 3, 4, 5, 6].map((n) => edit("f", `${n}\n`, `<$&${n}>\n`)),
      read("f"),
    ];
    const session = await rig.session(steps({ calls }));
    expect(resultsOf(await session.turn()).at(-1)).toBe("<$&1>\n<$&2>\n<$&3>\n<$&4>\n<$&5>\n<$&6>\n");
    await session.expectUsable();
  });

  test("refuses matches that overlap, or are too many", async () => {
    const results = await rig.calls(
      bash("printf 'x\\nx\\nx\\n' > f; head -c 16000000 /dev/zero | tr '\\0' 0 > big"),
      edit("f", "x\nx", "y"),
      edit("big", "0", "1"),
    );
    expect(results.slice(1)).toEqual([
      expect.stringContaining("matches 2 places"),
      expect.stringContaining("matches over 10000 places"),
    ]);
  });

  test("changes nothing unless the match is the only one, or all are wanted", async () => {
    const results = await rig.calls(
      write("f", "a a"),
      edit("f", "a", "b"),
      edit("f", "z", "b"),
      read("f"),
      edit("f", "a", "b", true),
      read("f"),
    );
    expect(results.slice(1)).toEqual([
      expect.stringContaining("matches 2 places"),
      expect.stringContaining("was not found"),
      "a a",
      "Replaced 2 matches in f.",
      "b b",
    ]);
  });
});

describe("glob and grep", () => {
  const tree =
    bash(String.raw`mkdir -p src/deep .git 'a b'; printf 'alpha\r\nbeta 42\r\n' > src/old.ts; touch -d 2001-01-01 src/old.ts
    echo 'beta 7' > src/deep/new.ts; touch -d 2002-01-01 top.js; touch -d 2000-01-01 'a b/c.js'; echo beta > .git/x.ts`);

  test("glob lists the newest first", async () => {
    const results = await rig.calls(
      tree,
      glob("**/*.{ts,js}"),
      glob("*.ts", "src"),
      glob("a b/*"),
      glob("*.py"),
      glob("*", "absent"),
    );
    expect(results.slice(1)).toEqual([
      "/workspace/src/deep/new.ts\n/workspace/top.js\n/workspace/src/old.ts\n/workspace/a b/c.js",
      "/workspace/src/old.ts",
      "/workspace/a b/c.js",
      "No files match.",
      "absent is not a folder.",
    ]);
  });

  test("glob stops at 200", async () => {
    const [, result] = await rig.calls(bash("touch {1..300}.txt"), glob("*.txt"));
    expect(result?.split("\n")).toHaveLength(201);
  });

  test("grep gives file, line and text", async () => {
    const results = await rig.calls(tree, grep(String.raw`\d\d$`), grep("beta", "src/deep"), grep("-x"), grep("("));
    expect(results.slice(1)).toEqual([
      "src/old.ts:2:beta 42\r\n",
      "src/deep/new.ts:1:beta 7\n",
      "No matches.",
      expect.stringContaining("parenthesis"),
    ]);
  });

  test("grep misses nothing in silence", async () => {
    const made = bash(
      String.raw`mkdir node_modules; echo needle > node_modules/f; printf 'caf\xe9 needle\n' > latin; printf 'a%.0s' {1..40} > slow; echo b >> slow`,
    );
    expect((await rig.calls(made, grep("needle", "node_modules"), grep("needle"), grep("^(a+)+$"))).slice(1)).toEqual([
      "node_modules/f:1:needle\n",
      "latin:1:caf\ufffd needle\n",
      expect.stringContaining("exceeded PCRE"),
    ]);
  });

  test("a pattern is never run as a command", async () => {
    const patterns = [
      "$(touch m)",
      "`touch m`",
      "x; touch m",
      "x\ntouch m",
      "'; touch m; '",
      "{a,$(touch m)}",
      "<(touch m)",
      "!(x)",
    ];
    const results = await rig.calls(
      ...patterns.flatMap((pattern) => [glob(pattern), grep(pattern), glob("*", pattern)]),
      bash("ls"),
    );
    expect(results.at(-1)).toBe("(no output)");
  });
});

import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { orderedSession, perform } from "../support/drivers.ts";
import { descendantsOf, statusField, until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();
async function run(...commands: string[]): Promise<string[]> {
  const session = await rig.session(steps(...commands.map((command) => bash(command))));
  const results = resultsOf(await session.turn());
  await session.expectUsable();
  return results;
}
const running = (pattern: RegExp) => descendantsOf(rig.server.handPid).filter(({ command }) => pattern.test(command));

describe("results", () => {
  test("show both streams and the exit code", async () => {
    const session = await rig.session(steps(bash("echo out; echo err >&2; exit 3"), bash("true"), bash("\nnonesuch")));
    const events = await session.turn();
    expect(resultsOf(events)).toEqual([
      "out\nerr\n[exit code 3]",
      "(no output)",
      "bash: line 2: nonesuch: command not found\n[exit code 127]",
    ]);
    expect(ofType(events, "agent.tool_result").map((event) => event.is_error)).toEqual([true, false, true]);
  });

  test("keep what came before a write to /dev/stdout", async () => {
    expect(await run("echo a; echo b >/dev/stdout; echo c >/dev/stderr")).toEqual(["a\nb\nc\n"]);
  });

  test("get nothing from an earlier call's background process, which lives on", async () => {
    const noisy = "(while :; do echo noise; echo >> ticks; sleep 0.01; done) & echo started";
    const results = await run(noisy, "rm ticks; until [ -e ticks ]; do sleep 0.01; done; sleep 0.1; echo quiet");
    expect(results[1]).toBe("quiet\n");
  });

  test.each(["", "x"])("stay well formed when 100,000 emoji after %j are cut", async (lead) => {
    const [result] = await run(`printf '${lead}'; printf '😀%.0s' {1..100000}`);
    expect(result).toMatch(/^x?😀+\n\[… \d+ bytes left out …\]\n😀+$/u);
  });

  test("keep characters whole when the two streams interleave", async () => {
    expect(await run(String.raw`printf '\xe2\x82'; printf e >&2; sleep 0.05; printf '\xac'`)).toEqual(["€\ne"]);
  });

  test("carry NUL and bytes that are not UTF-8", async () => {
    expect(await run(String.raw`printf 'a\0b\xffc'`)).toEqual(["a\0b\ufffdc"]);
  });

  test("of a flood hold its head, its tail and a count, in flat memory, while another session works", async () => {
    await run("true");
    const before = statusField(rig.server.handPid, "VmHWM");
    const [[flood], other] = await Promise.all([
      run("echo first; yes | head -c 700000000; echo last"),
      run("echo unharmed"),
    ]);
    expect(flood).toMatch(/^first\n[y\n]+\[… 699970011 bytes left out …\][y\n]+last\n$/);
    expect(other).toEqual(["unharmed\n"]);
    expect(statusField(rig.server.handPid, "VmHWM") - before).toBeLessThan(150_000);
  });

  test("of a command that never stops printing say that it was stopped", async () => {
    expect(await run("yes", "echo next")).toEqual([
      expect.stringMatching(/printed over 1073741824 bytes and was stopped\.\]$/),
      "next\n",
    ]);
  });
});

describe("the shell looks lasting", () => {
  const change = "cd /tmp; export V='a \"b\"\nc'; f() { echo in f; }";
  test.each([
    ["a plain command", change],
    ["exit", `${change}; exit 4`],
    ["set -e", `set -euo pipefail; ${change}; false; export V=late`],
    ["its own EXIT trap", `trap 'echo bye' EXIT; ${change}`],
    ["its own trap and exit", `trap 'echo bye' EXIT; ${change}; exit`],
    ["its own trap and set -e", `set -e; trap 'echo bye' EXIT; ${change}; false`],
    ["exec", `${change}; exec true`],
    ["a subshell that exits", `${change}; (cd /; export V=inner; exit 1); (cd /; exec true)`],
    ["closed streams", `${change}; exec >&- 2>&-`],
  ])("through %s", async (_, command) => {
    expect((await run(command, 'echo "$PWD $V"; f'))[1]).toBe('/tmp a "b"\nc\nin f\n');
  });

  test("and adds nothing to what a command prints or returns", async () => {
    expect(
      await run("set -x; echo hi", "false; exit", "exec 2>&1; echo e >&2; echo $#", "echo 'a", "g() { exit 7; }; g"),
    ).toEqual([
      expect.stringMatching(/^hi\n\++ echo hi\n$/),
      "[exit code 1]",
      "e\n0\n",
      expect.stringContaining("unexpected EOF"),
      "[exit code 7]",
    ]);
  });

  test("and forgets what was unset", async () => {
    expect((await run(`export LONG=${"x".repeat(500)}`, "unset LONG", "echo ${LONG-gone}"))[2]).toBe("gone\n");
  });

  test("until a restart, which also ends background processes", async () => {
    const restart = { name: "bash", input: { restart: true } };
    const results = await rig.calls(
      bash("chmod 644 .; export V=1; cd /tmp; echo kept > ~/f; sleep 301 &"),
      restart,
      bash("echo $V $PWD; cat ~/f"),
    );
    expect(results.slice(1)).toEqual(["The shell was restarted.", "/workspace\nkept\n"]);
    expect(running(/sleep 301/)).toEqual([]);
  });
});

describe("nothing hangs", () => {
  test("on background processes, and none outlives its session", async () => {
    const session = await rig.session(steps(bash("sleep 302 & echo ok"), bash("setsid sleep 302 & echo ok")));
    expect(resultsOf(await session.turn())).toEqual(["ok\n", "ok\n"]);
    await until(() => running(/^sleep 302$/).length === 2);
    await session.expectUsable();
    await rig.client.beta.sessions.delete(session.id);
    await until(() => running(/sleep 302/).length === 0 && !existsSync(session.folder));
  });

  test("on input, a terminal or an editor", async () => {
    const commit =
      "git init -q; git config user.name t; git config user.email t@example.com; touch f; git add f; git commit";
    expect(await run("cat", "read x </dev/tty", commit)).toEqual([
      "(no output)",
      expect.stringContaining("No such device"),
      expect.stringMatching(/editor[\s\S]*\[exit code 1\]/),
    ]);
  });

  test("past a deadline, which ends the command's whole tree and spares earlier work", async () => {
    const stubborn = "trap '' TERM; echo partial; timeout 400 sleep 303 & setsid -w sleep 303";
    const results = await rig.calls(bash("sleep 304 &"), bash(stubborn, { timeout_ms: 500 }), bash("echo next"));
    expect(results.slice(1)).toEqual(["partial\n[The command timed out after 500 ms and was stopped.]", "next\n"]);
    await until(() => running(/sleep 303/).length === 0);
    expect(running(/^sleep 304$/)).toHaveLength(1);
  });

  test.each(["kill -9 $BASHPID", "kill 0", "kill -9 -1 $BASHPID", "kill -9 1; kill -STOP 1; false"])(
    "after `%s`",
    async (command) => {
      expect(await run(command, "echo next")).toEqual([expect.stringMatching(/killed|exit code/), "next\n"]);
    },
  );

  test("after all that waited for the next command was killed", async () => {
    const session = await orderedSession(rig, {});
    await perform(session, "(until [[ -e go ]]; do sleep 0.01; done; kill -9 -1; sleep 0.1; : >done) &>/dev/null &");
    writeFileSync(join(session.workspace, "go"), "");
    await until(() => session.file("done") !== undefined);
    expect(await perform(session, "echo next", "echo last")).toEqual(["next\n", "last\n"]);
  });

  test("when many calls each leave a process on their pipes", async () => {
    const calls = Array.from({ length: 80 }, (_, index) => bash(`sleep 20 & echo ${index}`));
    const session = await rig.session(steps({ calls }));
    expect(resultsOf(await session.turn())).toEqual(calls.map((_, index) => `${index}\n`));
  });

  test("on an interrupt, which really stops the command", async () => {
    const session = await rig.session(steps({ calls: [bash("echo begun; sleep 305"), bash("touch later")] }));
    await session.send(userMessage("go"));
    await until(() => running(/^sleep 305$/).length === 1);
    const events = await session.exchange([{ type: "user.interrupt" }]);

    expect(events[0].type).toBe("user.interrupt");
    expect(events.at(-1).stop_reason).toEqual({ type: "end_turn" });
    expect(resultsOf(events).toSorted()).toEqual([
      "The user interrupted this call before it finished.",
      "begun\n[The user interrupted this command.]",
    ]);
    await until(() => running(/sleep 305/).length === 0);
    expect(session.file("later")).toBeUndefined();
    expect(session.requests).toHaveLength(1);
    await session.expectUsable();
  });
});

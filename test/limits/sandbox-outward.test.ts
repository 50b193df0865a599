/** @module-tag slow */
import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { newSecret, sessionWith, setup, siteAt, touch, vaultWith } from "../proxy/world.ts";
import { perform } from "../support/drivers.ts";
import { bashServer, errorsOf, mcpToolset, runningServer } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { gitHost } from "../vault/git-host.ts";
import { calling, edge } from "./support.ts";

/** A sandbox's traffic, its clones and its stdio servers. */

const lowered = {
  egressBytesPerCall: 2_000_000,
  loanMs: 15_000,
  cloneMs: 20_000,
  clonePagesMax: 3,
  stdioRepliesBytesMax: 50_000,
  stdioServersLiveMax: 2,
};
const rig = sharedRig({ ...setup, lowered });
const site = await siteAt("127.0.0.2", {
  bytes: ({ url }, response) => response.end(Buffer.alloc(Number(url.split("/")[2]))),
});
const host = await gitHost();
afterEach(() => void (host.before = () => {}));
afterAll(() => host[Symbol.dispose]());

test("egressBytesPerCall: so much passes, a byte more is cut, and the next call begins anew", async () => {
  const most = lowered.egressBytesPerCall;
  const download = (bytes: number) => `curl -s ${site.http}/bytes/${bytes} | wc -c`;
  expect(await perform(await sessionWith(rig), download(most), download(most + 1), download(most))).toEqual([
    `${most}\n`,
    expect.stringContaining(`this call has moved its ${most} bytes`),
    `${most}\n`,
  ]);
});

test("loanMs: a background process has the secret for that long after the last call", async () => {
  const secret = newSecret();
  const session = await sessionWith(rig, { vault: await vaultWith(rig, [site.host], { KEY: secret }) });
  const sending = `until [ -e $when ]; do sleep 0.2; done; curl -s -H "x-key: $KEY" ${site.http}/$when`;
  await perform(session, `for when in soon late; do ${sending}; done &`);
  const sent = async (when: string) => (
    touch(session, when), (await until(() => site.at(`/${when}`)[0])).headers["x-key"]
  );
  expect(await sent("soon")).toBe(secret);
  await setTimeout(lowered.loanMs + 3000);
  expect(await sent("late")).toMatch(/^drover_placeholder_/);
});

describe("a clone", () => {
  /** What the first call is told, and the session's errors. */
  async function cloning(repository) {
    const session = await rig.session(steps(bash("ls")), { session: { resources: [repository.resource()] } });
    const events = await session.turn();
    return { result: resultsOf(events)[0], errors: errorsOf(events).map(({ message }) => message) };
  }
  const manifest = "---\ndescription: Is large.\n---\n";
  const withSkill = (data: Buffer) =>
    host.repository({ ".claude/skills/large/SKILL.md": manifest, ".claude/skills/large/data": data });
  const announced = { result: expect.stringMatching(/^app\n.*Is large/s), errors: [] };

  test("cloneMs: waits for a slow host, and not past that time", async () => {
    const [slow, stuck] = [host.repository(), host.repository()];
    host.before = ({ url }) =>
      url.includes("info/refs") &&
      setTimeout(stuck.url.endsWith(url.split("/info")[0]) ? 60_000 : 3000, null, { ref: false });
    expect(await Promise.all([slow, stuck].map(cloning))).toMatchObject([
      { result: "app\n", errors: [] },
      { errors: [expect.stringContaining("it took over 20 seconds")] },
    ]);
  });

  edge("repositorySkillBytesMax", "a skill that does not fit is left out", async (bytes, isPast) => {
    expect(await cloning(withSkill(Buffer.alloc(bytes - manifest.length)))).toEqual(
      isPast ? { result: "app\n", errors: [expect.stringContaining("too large to scan")] } : announced,
    );
  });

  edge(
    "clonePagesMax",
    "skills that take a page more fail the clone",
    async (pages, isPast) => {
      // Random bytes do not pack, and travel in base64.
      const data = randomBytes((pages - 0.5) * limits.outputBytesMax * 0.75);
      expect(await cloning(withSkill(data))).toMatchObject(
        isPast ? { errors: [expect.stringContaining("its report has no end")] } : announced,
      );
    },
    { at: lowered.clonePagesMax },
  );

  edge(
    "cloneAttempts",
    "a clone that is killed is tried so often",
    async (kills, isPast) => {
      const session = await sessionWith(rig, { session: { resources: [host.repository().resource()] } });
      // A clone begins by taking a lock.
      const flock = `echo >>/tmp/tries; [ $(wc -l </tmp/tries) -gt ${kills} ] || kill -9 $PPID`;
      await perform(session, `rm -r app; echo '${flock}' >/tmp/flock; chmod +x /tmp/flock; export PATH=/tmp:$PATH`);
      expect(await perform(session, "wc -l </tmp/tries; ls")).toEqual([
        isPast ? expect.stringMatching(/^3\n\n.*could not be cloned/) : "3\napp\n",
      ]);
    },
    { at: limits.cloneAttempts - 1 },
  );
});

describe("stdio servers", () => {
  const search = { name: "tool_search", input: { query: "count" } };

  edge(
    "stdioRepliesBytesMax",
    "a longer reply is an error",
    async (bytes, isPast) => {
      const around = JSON.stringify({ server: "it", result: { content: [{ type: "text", text: "" }] } }).length;
      const args = ["-c", `printf -v LONG %${bytes - around}s .; ${bashServer.args[1]}`];
      const agent = runningServer({ ...bashServer, args });
      const { last } = await calling(rig, [search, { name: "mcp__it__variable", input: { of: "LONG" } }], { agent });
      expect(last).toMatch(isPast ? /its reply is too large/ : /^ {1000}/);
    },
    { at: lowered.stdioRepliesBytesMax },
  );

  test("stdioServersLiveMax: so many keep running, and one more ends the one unused for longest", async () => {
    const names = ["a", "b", "c"];
    const agent = {
      tools: names.map((name) => mcpToolset(name)),
      drover: { stdio_servers: names.map((name) => ({ name, ...bashServer })) },
    };
    const counts = Array.from("ababcba", (name) => ({ name: `mcp__${name}__count` }));
    // The first search starts all three, and so ends one before it is listed.
    const { results } = await calling(rig, [search, search, ...counts], { agent });
    expect(results.slice(2).join("")).toBe("1122131");
  });
});

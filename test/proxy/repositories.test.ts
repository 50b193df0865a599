import { beforeAll, expect, test } from "vitest";
import { perform } from "../support/drivers.ts";
import { sharedRig } from "../support/rig.ts";
import { commit, gitHostAt, newSecret, sessionWith, setup } from "./world.ts";

const token = newSecret();
const host = await gitHostAt("127.0.0.2", token);
const closed = await gitHostAt("127.0.0.4", token);
const [own, neighbour] = [host.repository("own"), host.repository("own-too")];
const rig = sharedRig(setup);
let session;
beforeAll(async () => {
  session = await sessionWith(rig, {
    hosts: [],
    session: { resources: [own.resource({ drover: { branches: ["agent/*"] } })] },
  });
});
const run = (...commands) => perform(session, ...commands);
/** Git sends a push of this size in chunks, after an empty one. */
const large = `head -c 3000000 /dev/urandom >large; git add large; ${commit}`;

test("real git clones, pulls and pushes with a token that it never held, though the environment lists no host", async () => {
  const results = await run(
    `git clone -q ${own.url} copy && cd copy && git pull -q && ${commit} && git push -q origin HEAD:agent/small`,
    `${large}; git push -q origin HEAD:agent/large`,
    `env | grep -c canary; grep -rl canary /workspace ~ /tmp /dev/shm /var/lib/drover; git remote get-url origin`,
  );
  expect(results).toEqual(["(no output)", "(no output)", `0\n${own.url}\n`]);
  expect(own.refs()).toEqual(["refs/heads/agent/large", "refs/heads/agent/small", "refs/heads/main"]);
  const [{ egress, marks }] = await session.facts("tool.finished");
  const [{ id }] = (await session.retrieve()).resources;
  expect([egress.at(-1), marks]).toMatchObject([{ method: "POST", credentials: [id] }, [own.mark]]);
});

test("a push to another ref is refused whole, and git says why", async () => {
  const before = own.refs();
  const results = await run(
    `${large}; git push origin HEAD:main`,
    "git push origin HEAD:agent/fine HEAD:refs/tags/agent/tag",
    "git push origin :main",
  );
  expect(results[0]).toContain(
    "[remote rejected] HEAD -> main (Drover's proxy: refs/heads/main may not be pushed to: this session may push to agent/*)",
  );
  expect(results.map((result) => result.match(/remote rejected/g)?.length)).toEqual([1, 2, 1]);
  expect(own.refs()).toEqual(before);
});

test("push options are refused where branches are listed, and pass elsewhere", async () => {
  own.allowPushOptions();
  const push = "cd /workspace/own && git push -q -o merge origin HEAD:refs/heads/agent/optioned";
  expect(await run(push)).toEqual([expect.stringMatching(/remote rejected.*no push options/)]);
  expect(await perform(await sessionWith(rig, { session: { resources: [own.resource()] } }), push)).toEqual([
    "(no output)",
  ]);
});

test("a push from a shallow clone that has nothing to send is let through", async () => {
  const shallow = `0035shallow ${"a".repeat(40)}\\n0000`;
  await run(`printf '${shallow}' | curl -sS --data-binary @- ${own.url}/git-receive-pack`);
  expect(host.requests.at(-1)).toEqual({ line: "POST /own.git/git-receive-pack", hasToken: true });
});

test("a push that the proxy cannot read is refused", async () => {
  const zeros = "0".repeat(40);
  const line = `${zeros} ${zeros} refs/heads/agent/../main`;
  const packet = `${(line.length + 4).toString(16).padStart(4, "0")}${line}`;
  const post = `curl -sS --data-binary @- ${own.url}/git-receive-pack`;
  host.requests.length = 0;
  expect(
    await run(
      `printf '${packet}0000' | ${post}`,
      `printf 0000more | ${post}`,
      `printf 0000 | gzip | ${post} -H 'content-encoding: gzip'`,
      `printf 00ffcut | ${post}`,
    ),
  ).toEqual(Array(4).fill(expect.stringContaining("cannot be read")));
  expect(host.requests).toEqual([]);
});

test("the token goes with git's requests for exactly that repository, and with nothing else on its host", async () => {
  const open = await sessionWith(rig, { session: { resources: [own.resource()] } });
  const others = [
    `${neighbour.url}/info/refs?service=git-upload-pack`,
    `${own.url}/../own-too.git/info/refs?service=git-upload-pack`,
    `${own.url}/%2e%2e%2fown-too.git/info/refs?service=git-upload-pack`,
    `${own.url}/info/refs?service=git-upload-pack&more`,
    `${own.url}/config`,
    `${host.url}/api/user`,
  ];
  const trying = `curl -s --path-as-is -w '%{http_code} '${others.map((url) => ` -o /dev/null '${url}'`).join("")}`;
  await perform(open, ":");
  host.requests.length = 0;
  expect(await perform(open, trying)).toEqual(["401 ".repeat(6)]);
  expect(await run(trying, `git ls-remote ${neighbour.url}`)).toEqual([
    expect.stringMatching(/^(403 ){6}/),
    expect.stringMatching(/^remote: Drover's proxy: .* allowed hosts/),
  ]);
  expect(host.requests.map(({ hasToken }) => hasToken)).toEqual(Array(6).fill(false));
});

test("a repository at a private address still needs the operator", async () => {
  const { url, resource } = closed.repository("inside");
  const refused = await sessionWith(rig, { session: { resources: [resource()] } });
  expect(await perform(refused, `git ls-remote ${url}`)).toEqual([expect.stringContaining("is a private address")]);
  expect(closed.requests).toEqual([]);
});

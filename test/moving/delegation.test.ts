import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { handoffExtension } from "../../src/protocol/handoff.ts";
import { Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig, textOf, toolset, unfenced } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { openLoopback } from "../support/site.ts";
import { allText, call, lastText } from "../threads/support.ts";
import { holdingsOf } from "./support.ts";

const ours = sharedRig({ config: openLoopback });
const theirs = sharedRig({ config: openLoopback });

const asking = (more = {}) => call("runner", { message: "work", ...more });
const outcomeOf = (event) => JSON.parse(unfenced(textOf(event)));

/** A session of ours whose tool `runner` is an agent of theirs. */
async function pair(
  script,
  theirScript,
  { publish = { handoff: "workspace" }, handoff = "workspace", drover = {} } = {},
) {
  const { id: model, requests } = theirs.model.add(theirScript);
  const agent = await new Holder(theirs).post("/v1/agents", {
    name: "runner",
    model: `anthropic/${model}`,
    tools: [toolset],
    drover: { publish, ask_user: true },
  });
  const caller = await new Holder(theirs).issue({ scopes: ["agents:invoke"] });
  const base = `${theirs.server.url}/a2a/${agent.id}`;
  const vault = await ours.client.beta.vaults.create({ display_name: "v" });
  const auth = { type: "static_bearer", mcp_server_url: base, token: caller.secret };
  await ours.client.beta.vaults.credentials.create(vault.id, { auth });
  const remote = {
    name: "runner",
    url: `${base}/.well-known/agent-card.json`,
    permission_policy: { type: "always_allow" },
  };
  const session = await ours.sessionIn(drover, script, {
    agent: { drover: { remote_agents: [{ ...remote, ...(handoff && { handoff }) }] } },
    session: { vault_ids: [vault.id] },
  });
  return { session, requests, caller, path: `/a2a/${agent.id}` };
}

test("what the remote agent did comes back, beside what has changed here meanwhile, and is a checkpoint", async () => {
  const { promise: changedHere, resolve } = Promise.withResolvers();
  const preparing = "mkdir dir full; echo 1 | tee edit gone dir/a full/a kind >same; chmod 644 same";
  const work =
    "cat edit; echo 2 >edit; rm -r gone dir full kind; mkdir kind; touch kind/new; ln -s edit link; chmod 755 same";
  const looking = "find . -mindepth 1 -printf '%p %y\n' | sort; cat edit; test -x same && echo runs";
  const { session, requests } = await pair(
    steps(bash(preparing), asking(), { text: "ok" }, bash(looking)),
    steps(bash(work), () => changedHere),
    { drover: { setup_script: "true" } },
  );
  const turn = session.turn();
  await until(() => requests.length === 2);
  for (const name of ["meanwhile", "full/mine"]) writeFileSync(join(session.workspace, name), "");
  resolve({ text: "worked" });
  const events = await turn;

  expect(requests[0].messages[0].text).toMatch(/^work.*files are in \/workspace.*may lack: a set-up script/s);
  expect(lastText(requests[1])).toMatch(/<untrusted-\w+ [^\n]*peer:127\.0\.0\.1:\d+[^\n]*>\n1\n/);
  expect(outcomeOf(ofType(events, "agent.tool_result")[1])).toMatchObject({
    text: "worked",
    workspace: { written: 4, removed: 5 },
  });
  expect((await session.sandbox()).marks).toContainEqual(
    expect.stringContaining(`peer:${new URL(theirs.server.url).host}`),
  );
  const fork = await session.fork(events.at(-1).id);
  expect(
    resultsOf(await fork.turn())
      .map(unfenced)
      .join(""),
  ).toContain(
    "./edit f\n./full d\n./full/mine f\n./kind d\n./kind/new f\n./link l\n./meanwhile f\n./same f\n2\nruns\n",
  );
});

test("what the receiver's own environment has put in the workspace does not come back", async () => {
  const drover = { setup_script: "echo ours >/workspace/settings" };
  const { id } = await new Holder(theirs).post("/v1/environments", { name: "prepared", drover });
  const { session } = await pair(
    steps(bash("touch in"), asking(), bash("grep -r .")),
    steps(bash("wc -c <settings >out")),
    {
      publish: { handoff: "workspace", environment_id: id },
    },
  );
  expect(unfenced(resultsOf(await session.turn()).at(-1))).toBe("out:5\n");
});

test("files come back after a question, and a follow-up brings the new ones to the same session", async () => {
  const replying = (message) => (request) => {
    const [, reply_to] = [...allText(request).matchAll(/"id":"(sevt_\w+)"/g)].at(-1);
    return { calls: [asking({ message, reply_to })] };
  };
  const { session, requests } = await pair(
    steps(
      bash("echo 1 >in"),
      asking(),
      replying("yes"),
      bash("cat out; echo 2 >in"),
      replying("again"),
      bash("cat out"),
    ),
    steps(
      call("ask_user", { question: "Really?" }),
      bash("cp in out; touch ~/mine"),
      { text: "one" },
      bash("cat in >>out; ls ~ >>out"),
    ),
  );
  const results = resultsOf(await session.turn()).map(unfenced);
  expect(JSON.parse(results[1])).not.toHaveProperty("workspace");
  expect([results[3], results[5]]).toEqual(["1\n", "1\n2\nmine\n"]);
  expect(allText(requests.at(-1))).toMatch(/^work.*yes.*one.*again/s);
});

test("no files go unless both owners allow it, and the model has not kept them back", async () => {
  const looking = steps(bash("ls"));
  const script = steps(bash("touch a"), asking({ workspace: true }), asking({ workspace: false }));
  const unwilling = await pair(script, looking, { publish: true });
  const closed = await pair(script, looking, { handoff: null });
  for (const [{ session, requests }, reason] of [
    [unwilling, "takes no handoffs"],
    [closed, "owner has not let"],
  ]) {
    const [, refusal, plain] = resultsOf(await session.turn());
    expect([refusal, plain]).toEqual([expect.stringContaining(reason), expect.stringContaining('"completed"')]);
    expect((await session.drover("GET", "handoffs")).body.data).toEqual([]);
    expect(requests).toHaveLength(2);
  }
  const schemaOf = ({ session }) => session.requests[0].body.tools.find(({ name }) => name === "runner").input_schema;
  expect([unwilling, closed].map((each) => "workspace" in schemaOf(each).properties)).toEqual([true, false]);
});

test("any A2A client can hand over: a refusal starts no task, and a repeated message pulls nothing again", async () => {
  const { session, caller, path, requests } = await pair(steps(bash("echo 1 >a")), steps(bash("cat a")));
  await session.turn();
  const { capabilities } = await caller.get(`${path}/.well-known/agent-card.json`);
  const { params } = capabilities.extensions.find(({ uri }) => uri === handoffExtension);
  const offerTo = async (recipient) => (await session.drover("POST", "offers", { recipient })).body.offer;
  const sending = (messageId, offer) => {
    const message = {
      messageId,
      role: "ROLE_USER",
      parts: [{ text: "go" }],
      metadata: offer && { [handoffExtension]: { offer } },
    };
    return caller.ok(
      "POST",
      path,
      { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } },
      { "a2a-version": "1.0", "content-type": "application/json" },
    );
  };
  const returning = ({ result }, holder = caller) =>
    holder.tries("POST", new URL(params.return_url.replace("{id}", result.task.id)).pathname);

  const before = await holdingsOf(theirs);
  expect((await sending("m1", await offerTo("a".repeat(43)))).error).toMatchObject({
    code: -32602,
    message: expect.stringContaining("another recipient"),
  });
  expect(await holdingsOf(theirs)).toEqual(before);

  const offer = await offerTo(params.recipient);
  const [first, again] = await Promise.all([sending("m1", offer), sending("m1", offer)]);
  expect(again.result.task.id).toBe(first.result.task.id);
  expect(unfenced(lastText(requests[1]))).toBe("1");
  expect((await session.drover("GET", "handoffs")).body.data[0].moved_blobs).toBe(1);
  expect((await sending("m2", offer)).error.message).toContain("has been taken already");

  expect(await returning(first)).toBe("200");
  expect(await returning(first, await new Holder(theirs).issue({ scopes: ["agents:invoke"] }))).toMatch(/^404/);
  expect(await returning(await sending("m3"))).toMatch(/^400 .* was handed no workspace/);
});

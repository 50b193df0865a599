import { describe, expect, test } from "vitest";
import { orderedSession, orders, perform } from "../support/drivers.ts";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { auto, commit, gitHostAt, newSecret, sessionWith, setup, siteAt, touch, vaultWith } from "./world.ts";

const secret = newSecret();
const api = await siteAt("127.0.0.2");
const stranger = await siteAt("127.0.0.3");
const git = await gitHostAt(api.host, secret);
const rig = sharedRig(setup);

const guarded = async ({ drover, ...more } = {}) =>
  sessionWith(rig, {
    agent: { tools: auto, drover },
    vault: await vaultWith(rig, [api.host], { KEY: secret }),
    ...more,
  });
const listed = { hosts: [api.host] };
const reading = `curl -sS ${api.https}/page`;
const writing = (path, more = "") => `curl -sS -H "x-key: $KEY" -d text ${more} ${api.https}${path}`;
const askedIn = (events) => ofType(events, "agent.tool_use").at(-1);
const answer = (session, asked, result = "allow") =>
  session.exchange([{ type: "user.tool_confirmation", tool_use_id: asked.id, result }]).then(resultsOf);
const once = (file) => `until [ -e ${file} ]; do sleep 0.02; done`;
const request = (url) => String.raw`printf 'GET ${url} HTTP/1.1\r\nhost: any\r\n\r\n'`;
/** Opens a tunnel on descriptor 3. */
const tunnelTo = ({ http }) =>
  String.raw`exec 3<>/dev/tcp/127.0.0.1/3128; printf 'CONNECT ${new URL(http).host} HTTP/1.1\r\n\r\n' >&3; read <&3; read <&3`;

describe("once a sandbox under auto has read untrusted content", () => {
  test("it reaches only listed hosts, from the middle of that very command, and is told why", async () => {
    const command = `curl -sS ${stranger.https}/first; curl -s ${stranger.https}/second ${stranger.http}/second`;
    const [narrowed] = await perform(await guarded(), command);
    expect(narrowed).toMatch(
      /^ok\n.*out of reach, as this sandbox holds untrusted content \(from host:127\.0\.0\.3\)/s,
    );
    expect(stranger.begun).not.toContain("/second");
    await perform(await sessionWith(rig), command);
    expect(stranger.at("/second")).toHaveLength(2);
  });

  test("connections that were open can send no more", async () => {
    const trusting = await guarded({ drover: { trusted_sources: [`host:${stranger.host}`] } });
    const results = [
      ...(await perform(
        trusting,
        `${tunnelTo(stranger)}; ${request("/early")} >&3; read <&3; ${reading}; ${request("/late")} >&3; cat <&3 >/dev/null`,
      )),
      ...(await perform(await guarded(), `curl -sS ${stranger.https}/early ${stranger.https}/late`)),
    ];
    expect(results).toEqual(Array(2).fill(expect.stringContaining("out of reach")));
    expect([stranger.at("/early").length, stranger.begun.includes("/late")]).toEqual([2, false]);
  });

  test("a write that began before can send no more either", async () => {
    const session = await guarded({ ...listed, vault: await headerOnly() });
    const upload = `{ echo early; ${once("go")}; ${reading}; } | curl -sS -H "x-key: $KEY" -H expect: -T - ${api.https}/overtaken`;
    const turn = perform(session, upload);
    await until(() => api.begun.includes("/overtaken"));
    touch(session, "go");
    expect(await turn).toEqual([expect.stringContaining("a write was cut off")]);
    expect(api.at("/overtaken")).toEqual([]);
  });

  test("a credentialed write waits for the user, across kill -9 and past its command's time-out", async () => {
    const session = await guarded(listed);
    const command = `${reading}; curl -sS -d text ${api.https}/anonymous; curl -sS -H "x-key: $KEY" ${api.https}/read`;
    const slow = {
      name: "bash",
      input: { command: `(sleep 3; : >late) & ${writing("/held?query")}`, timeout_ms: 3000 },
    };
    const asked = askedIn(await session.turn(orders(command, slow, writing("/other"), writing("/other"))));
    expect(asked).toMatchObject({ name: "credentialed_write", input: { method: "POST", url: `${api.https}/held` } });
    expect(JSON.stringify(asked)).toContain(`host:${api.host}`);
    await rig.server.restart();
    expect((await rig.http("GET", `/drover/v1/approvals?session_id=${session.id}`)).body.data).toMatchObject([
      {
        id: asked.id,
        kind: "write",
        input: { method: "POST", url: `${api.https}/held` },
        during: { tool: "bash", input: slow.input },
        rule: "untrusted",
        marks: [`host:${api.host}`],
      },
    ]);
    await until(() => session.file("late") !== undefined);
    expect(api.begun.filter((url) => /anonymous|read|held/.test(url))).toEqual(["/anonymous", "/read"]);

    expect(await answer(session, asked)).toEqual(["Approved.", "ok\n"]);
    expect(api.at("/held?query")).toMatchObject([{ headers: { "x-key": secret }, body: "text" }]);

    // A denial stands for the next command too, and ends with the turn.
    const denial = expect.stringContaining(`the user did not allow POST ${api.https}/other`);
    expect(await answer(session, askedIn(await session.history()), "deny")).toEqual(["Not approved.", denial, denial]);
    expect(askedIn(await session.turn(orders(writing("/other")))).name).toBe("credentialed_write");
    await session.exchange([{ type: "user.interrupt" }]);
    expect(api.begun).not.toContain("/other");
    await session.expectUsable();
  });

  test("an approval serves the call that asked, and neither what it leaves running nor the next command", async () => {
    const write = writing("/scoped");
    const first = `${reading}; ${write}; ${write}; (${once("go")}; ${write} >draft; mv draft between) &`;
    // It keeps the turn open while no call runs.
    const pause = { name: "request_access", input: { host: stranger.host, reason: "the task needs it" } };
    const session = await rig.sessionIn({ pool_max: 0 }, steps(bash(first), pause, bash(write)), {
      config: { networking: { type: "limited", allowed_hosts: [api.host] } },
      agent: { tools: auto, drover: { request_access: { hosts: [stranger.host] } } },
      session: { vault_ids: [(await headerOnly()).id] },
    });
    expect(await answer(session, askedIn(await session.turn()))).toEqual(["Approved.", "ok\nok\nok\n"]);
    touch(session, "go");
    expect(await until(() => session.file("between"))).toContain("no call was running that could ask for it");

    await answer(session, askedIn(await session.history()), "deny");
    const again = askedIn(await session.history());
    expect([again.name, api.at("/scoped").length]).toEqual(["credentialed_write", 2]);
    await answer(session, again);
    expect(api.at("/scoped")).toHaveLength(3);
  });

  test("the next command cannot add to an approved write that was left open", async () => {
    const session = await guarded({ ...listed, vault: await headerOnly() });
    const upload = `{ echo early; ${once("more")}; cat more; } | curl -sS -H "x-key: $KEY" -H expect: -T - ${api.https}/open`;
    const first = `${reading}; (${upload}; : >over) & ${once("go")}`;
    const results = answer(session, askedIn(await session.turn(orders(first, `echo late >more; ${once("over")}`))));
    await until(() => api.begun.includes("/open"));
    touch(session, "go");
    expect([(await results).at(-1), api.at("/open")]).toEqual([expect.stringContaining("a write was cut off"), []]);
  });

  test.each([
    ["a secret in the body alone", `curl -sS -d "$KEY"`],
    ["a method that a header overrides", `curl -sS -H "x-key: $KEY" -H 'x-http-method-override: DELETE'`],
  ])("%s makes a write too", async (_, curl) => {
    const session = await guarded(listed);
    const asked = askedIn(await session.turn(orders(`${reading}; ${curl} ${api.https}/disguised`)));
    await answer(session, asked, "deny");
    expect([asked.name, api.begun.includes("/disguised")]).toEqual(["credentialed_write", false]);
  });

  test("a write with no call running is refused, and so is one that its call leaves behind", async () => {
    const session = await guarded(listed);
    await perform(session, `${reading}; (${once("go")}; ${writing("/behind")} >draft; mv draft idle) &`);
    touch(session, "go");
    expect(await until(() => session.file("idle"))).toContain("no call was running that could ask for it");

    const leaving = `(${writing("/behind")} >draft; mv draft left) & ${once("leave")}`;
    const asked = askedIn(await session.turn(orders(leaving)));
    touch(session, "leave");
    expect(await until(() => session.file("left"))).toContain("none came while it waited");
    await answer(session, asked);
    expect(api.begun).not.toContain("/behind");
  });

  test("git fetches freely, and each push names its refs and waits", async () => {
    const repository = git.repository("guarded");
    const session = await guarded({ session: { resources: [repository.resource()] } });
    const pushes = ["one", "two"].map((name) => `git push origin HEAD:${name}`);
    const first = askedIn(
      await session.turn(orders(`git clone -q ${repository.url} copy; cd copy; ${commit}`, ...pushes)),
    );
    expect(first.input).toMatchObject({ url: `${repository.url}/git-receive-pack`, refs: ["refs/heads/one"] });
    expect(repository.refs()).toEqual(["refs/heads/main"]);
    await answer(session, first);
    const [, refused] = await answer(session, askedIn(await session.history()), "deny");
    expect(refused).toContain("[remote rejected] HEAD -> two (Drover's proxy: the user did not allow");
    expect(repository.refs()).toEqual(["refs/heads/main", "refs/heads/one"]);
  });

  test("a session that shares it and trusts everything lifts neither marks nor guard, even on a new hand", async () => {
    const owner = await guarded({ vault: undefined });
    await perform(owner, ":");
    await rig.server.killHand();
    const sharer = await sessionWith(rig, { agent: { drover: { trusted_sources: ["host:*"] } } });
    await sharer.drover("POST", "sandboxes", { name: "theirs", sandbox_id: owner.sandboxId });
    const command = `${reading}; curl -s ${stranger.http}/shared`;
    expect(await perform(sharer, { name: "bash", input: { command, sandbox: "theirs" } })).toEqual([
      expect.stringMatching(/ok\n.*out of reach/s),
    ]);
    expect(stranger.begun).not.toContain("/shared");
  });
});

test.each([
  ["a narrowed sandbox", {}, "out of reach"],
  ["an environment with no network", { hosts: [] }, "not among this environment's allowed hosts"],
])("a granted host widens %s until the turn ends, for background processes too", async (_, more, refusal) => {
  const agent = { tools: auto, drover: { request_access: { hosts: [stranger.host] } } };
  const session = await sessionWith(rig, { agent, ...more });
  const asking = { name: "request_access", input: { host: stranger.host, reason: "the task needs it" } };
  const lingering = `(${once("go")}; curl -s ${stranger.http}/lingering >draft; mv draft after) &`;
  const granted = `curl -sS ${stranger.https}/granted ${stranger.http}/granted; ${lingering}`;
  const asked = ofType(await session.turn(orders(`curl -s ${api.http}`, asking, granted)), "agent.tool_use")[1];
  expect((await answer(session, asked)).at(-1)).toBe("ok\nok\n");
  touch(session, "go");
  expect(await until(() => session.file("after"))).toContain(refusal);
  expect(stranger.begun).not.toContain("/lingering");
});

test("allow_mcp_servers adds the agent's MCP hosts to a limited list", async () => {
  const agent = {
    tools: [...auto, { type: "mcp_toolset", mcp_server_name: "notes" }],
    mcp_servers: [{ type: "url", name: "notes", url: `${api.http}/mcp` }],
  };
  const reach = async (allow_mcp_servers) => {
    const config = { networking: { type: "limited", allowed_hosts: [stranger.host], allow_mcp_servers } };
    return perform(await orderedSession(rig, {}, { agent, config }), `curl -s ${api.http} ${api.http}`);
  };
  expect([await reach(true), await reach(false)]).toEqual([["ok\nok\n"], [expect.stringContaining("allowed hosts")]]);
});

function headerOnly() {
  return vaultWith(rig, [api.host], { KEY: { secret_value: secret, injection_location: { header: true } } });
}

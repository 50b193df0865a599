import { describe, expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { LogOrder } from "../../src/hand/checkpoints/log-order.ts";
import { ok } from "../audit/support.ts";
import { auto, gitHostAt, newSecret, setup, siteAt, vaultWith } from "../proxy/world.ts";
import { descendantsOf, until } from "../support/processes.ts";
import { ofType, sharedRig, toolset, userMessage } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";
import { confirmLast, crew, lead, once, orders, resultsOn, starting, telling } from "./crew.ts";
import { allText, call, threadsOf, wait } from "./support.ts";

const secret = newSecret();
const api = await siteAt("127.0.0.2");
const stranger = await siteAt("127.0.0.3");
const git = await gitHostAt(api.host, secret);
const rig = sharedRig(setup);

const handy = { tools: [toolset] };
const pair = { ann: handy, bob: handy };
const limited = (allowed_hosts: string[], more = {}) => ({ networking: { type: "limited", allowed_hosts, ...more } });
const sleeps = (seconds) => descendantsOf(rig.server.handPid).some(({ command }) => command === `sleep ${seconds}`);
const marksOf = async (session) => (await threadsOf(session)).map(({ drover }) => drover.marks);

describe("threads in one sandbox", () => {
  test("share its files and run at once, each in a shell of its own that outlasts a rebuild", async () => {
    const session = await crew(rig, pair);
    const settle = (name, other) => `mkdir ${name}; cd ${name}; export WHO=${name}; ${once(other)}`;
    await lead(
      session,
      "mkdir top; cd top; export WHO=lead",
      starting("ann", settle("ann", "bob")),
      starting("bob", settle("bob", "ann")),
    );
    await rig.server.killHand();
    await removeTree(`${session.folder}/volume/files`);

    const where = 'echo "$WHO $PWD"';
    await lead(session, where, telling("ann", where), telling("bob", where));
    for (const [name, folder] of Object.entries({ lead: "top", ann: "ann", bob: "bob" }))
      expect((await resultsOn(session, name)).at(-1)).toMatch(
        new RegExp(`^${name} /workspace/${folder}\n.*rebuilt`, "s"),
      );
  });

  test("restart only their own shell and processes", async () => {
    const session = await crew(rig, pair);
    await lead(session, starting("ann", "cd /tmp; sleep 811 &"), starting("bob", "cd /tmp; sleep 812 &"));
    await until(() => sleeps(811) && sleeps(812));
    await lead(session, telling("ann", bash("pwd", { restart: true })), telling("bob", "pwd"));
    expect([sleeps(811), sleeps(812)]).toEqual([false, true]);
    expect([(await resultsOn(session, "ann"))[1], (await resultsOn(session, "bob"))[1]]).toEqual([
      "/workspace\n",
      "/tmp\n",
    ]);
  });

  test("lose no edit of one file to each other", async () => {
    const session = await crew(rig, pair);
    const numbers = [1, 2, 3, 4, 5, 6];
    const edits = (name) =>
      numbers.map((n) => call("edit", { file_path: "list", old_string: `${name}${n}`, new_string: "done" }));
    await lead(
      session,
      "echo {ann,bob}{1..6} >list",
      starting("ann", `touch ann; ${once("bob")}`, ...edits("ann")),
      starting("bob", `touch bob; ${once("ann")}`, ...edits("bob")),
    );
    expect(session.file("list")?.trim().split(" ")).toEqual(Array(12).fill("done"));
  });

  test("have checkpoints that hold every call before them in the log", async () => {
    const names = ["ann", "bob", "cyd"];
    const session = await crew(rig, { ...pair, cyd: handy });
    const work = (name) => [1, 2].map((n) => `touch ${name}${n}; echo ${name}${n}`);
    await lead(session, ...names.map((name) => starting(name, ...work(name))));

    const finished = (await session.log()).filter(({ fact }) => fact.type === "tool.finished" && fact.sandbox_id);
    expect(finished).toHaveLength(6);
    for (const [index, { id }] of finished.entries()) {
      const fork = await session.fork(id);
      await lead(fork, "ls");
      const made = finished.slice(0, index + 1).map(({ fact }) => fact.result.content[0].text.trim());
      expect((await resultsOn(fork, "lead")).at(-1)?.split("\n")).toEqual(expect.arrayContaining(made));
    }
  });

  test("give a call that was overtaken on its way to the log the capture that overtook it", () => {
    const order = new LogOrder();
    for (const id of ["first", "second", "third"]) order.note(id, "session");
    order.note("theirs", "another");
    expect(["theirs", "second", "first", "third", "first"].map((id) => order.standIn(id))).toEqual([
      undefined,
      undefined,
      "second",
      undefined,
      undefined,
    ]);
  });

  test("clone a repository once, whichever of them calls first", async () => {
    const session = await crew(rig, pair, { session: { resources: [git.repository("herd").resource()] } });
    const look = "git -C herd log --format=%s; git -C herd ls-remote --refs origin | wc -l";
    await lead(session, starting("ann", look), starting("bob", look));
    for (const name of ["ann", "bob"]) expect((await resultsOn(session, name))[0]).toMatch(/^one\n1\n/);
  });

  test("take each other's marks through it, and one that never touches it takes none", async () => {
    const session = await crew(rig, { ...pair, cyd: {} });
    // All are given their orders before there is anything to read, so no mail marks them.
    await lead(
      session,
      starting("cyd"),
      starting("bob", `${once("page")}; cat page`),
      starting("ann", `curl -s ${api.http} >draft; mv draft page`),
    );
    const marked = [`host:${api.host}`];
    expect(await marksOf(session)).toEqual([marked, [], marked, marked]);
  });
});

describe("the proxy", () => {
  const asksFor = { tools: [toolset], drover: { request_access: { hosts: [stranger.host] } } };
  const request = call("request_access", { host: stranger.host, reason: "the task needs it" });
  const reach = (path) => `curl -s ${stranger.http}/${path} ${stranger.https}/${path}`;

  test("serves a granted host to the thread that asked, and not to one that runs beside it", async () => {
    const session = await crew(rig, { ann: asksFor, bob: handy }, { config: limited([api.host]) });
    await lead(session, starting("ann", request, `touch granted; ${once("tried")}; ${reach("ann")}`));
    const [tool_use_id] = (await session.history()).at(-1).stop_reason.event_ids;
    const bare = `curl -sx http://127.0.0.1:3128 ${stranger.http}/bob`;
    await session.exchange([
      { type: "user.tool_confirmation", tool_use_id, result: "allow" },
      userMessage(orders(starting("bob", `${once("granted")}; ${reach("bob")}; ${bare}; touch tried`), wait)),
    ]);
    expect((await resultsOn(session, "ann")).at(-1)).toBe("ok\nok\n");
    expect((await resultsOn(session, "bob"))[0]).toContain("not among this environment's allowed hosts");
    expect(stranger.begun).not.toContain("/bob");
  });

  test("keeps the lead's grant from a worker while the lead waits, even under the lead's name", async () => {
    const session = await crew(rig, { ann: handy }, { agent: asksFor, config: limited([api.host]) });
    const posing = `curl -sx http://lead:-@127.0.0.1:3128 ${stranger.http}/posing`;
    await lead(
      session,
      request,
      starting("ann", `${once("used")}`),
      reach("lead"),
      "touch used",
      wait,
      telling("ann", posing),
    );
    await confirmLast(session);
    expect(stranger.at("/lead")).toHaveLength(2);
    expect((await resultsOn(session, "ann")).at(-1)).toContain("not among this environment's allowed hosts");
    expect(stranger.begun).not.toContain("/posing");
  });

  test("adds an agent's MCP hosts to the list for its own threads", async () => {
    const ann = {
      tools: [toolset, { type: "mcp_toolset", mcp_server_name: "notes" }],
      mcp_servers: [{ type: "url", name: "notes", url: `${stranger.http}/mcp` }],
    };
    const session = await crew(rig, { ann, bob: handy }, { config: limited([api.host], { allow_mcp_servers: true }) });
    await lead(
      session,
      starting("ann", `${reach("own")}; touch reached; ${once("tried")}`),
      starting("bob", `${once("reached")}; ${reach("other")}; touch tried`),
    );
    expect([stranger.at("/own").length, stranger.at("/other")]).toEqual([2, []]);
  });

  test("narrows for all if one member is under auto, and asks at the thread that writes, with its agent named", async () => {
    const vault = await vaultWith(rig, [api.host], { KEY: secret });
    const session = await crew(
      rig,
      { ann: handy, bob: handy, careful: { tools: auto } },
      { config: limited([api.host]), session: { vault_ids: [vault.id] } },
    );
    const write = `curl -sS -H "x-key: $KEY" -d text ${api.https}/write`;
    await session.send(
      userMessage(
        orders(
          starting("bob", `curl -s ${api.https}/page; touch read; ${once("written")}`),
          starting("ann", `${once("read")}; ${write}; touch written`),
          wait,
        ),
      ),
    );
    const asked = await until(async () =>
      ofType(await session.history(), "agent.tool_use").find(({ name }) => name === "credentialed_write"),
    );
    expect(asked.session_thread_id).toBe((await threadsOf(session))[2].id);
    expect(api.begun).not.toContain("/write");
    await session.exchange([{ type: "user.tool_confirmation", tool_use_id: asked.id, result: "allow" }]);

    const [{ headers }] = api.at("/write");
    expect(headers["x-key"]).toBe(secret);
    expect(JSON.stringify(headers)).toContain(session.members.ann.id);
    expect(headers).not.toHaveProperty("proxy-authorization");
    const requests = (await session.facts("tool.finished")).flatMap(({ egress }) => (egress ? [egress] : []));
    expect(
      requests.map((each) => each.filter(({ method }) => method !== "CONNECT").map(({ method }) => method)).sort(),
    ).toEqual([["GET"], ["POST"]]);
  });
});

test("a block on a member ends its threads and their processes, and the lead goes on without it", async () => {
  const session = await crew(rig, pair);
  await session.send(userMessage(orders(starting("ann", "setsid sleep 821 & sleep 822"), wait)));
  await until(() => sleeps(821) && sleeps(822));
  const block = await ok(rig, "POST", "/drover/v1/blocks", { kind: "agent", target: session.members.ann.id });
  expect([sleeps(821), sleeps(822)]).toEqual([false, false]);
  expect((await session.settled()).at(-1).stop_reason).toEqual({ type: "end_turn" });

  await lead(session, telling("ann", "touch ann"), starting("bob", "touch bob"));
  expect([session.file("ann"), session.file("bob"), session.members.ann.requests.length]).toEqual([undefined, "", 1]);
  expect(allText(session.requests.at(-1))).toContain(`has blocked the agent ${session.members.ann.id}`);

  await ok(rig, "DELETE", `/drover/v1/blocks/${block.id}`);
  await lead(session, telling("ann", "touch ann"));
  expect(session.file("ann")).toBe("");
});

import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Node, Nodes } from "../../scripts/cluster/nodes.ts";
import type { Postgres } from "../../scripts/cluster/postgres.ts";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { Claim, StaleClaim } from "../../src/store/claim.ts";
import { openPostgres } from "../../src/store/postgres/database.ts";
import { deleteSession } from "../../src/store/sessions/sessions.ts";
import { Store } from "../../src/store/store.ts";
import { startPostgres } from "../support/postgres.ts";
import { cleanEnv, droverBin, launch, scratchFolder, until } from "../support/processes.ts";
import { ofType, providerKey, type Rig, resultsOf, textOf, typesOf, userMessage } from "../support/rig.ts";
import { bash, ScriptedModel, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { ServerProcess } from "../support/server-process.ts";
import { newSession, submit } from "../support/sessions.ts";
import { site } from "../support/site.ts";
import { bareQueue } from "./bare-queue.ts";
import { gate, httpTool, inTurn, nodesOn, noTools, ownerOf, query, rigAt, through } from "./turns-support.ts";

const model = new ScriptedModel();
let postgres: Postgres;
beforeAll(async () => {
  [postgres] = await Promise.all([startPostgres(), model.start()]);
}, 600_000);
afterAll(async () => {
  model.stop();
  await postgres.stop();
  expect(model.refusals).toEqual([]);
});

const endsWell = { type: "session.status_idle", stop_reason: { type: "end_turn" } };
const never = () => new Promise<never>(() => {});

describe.concurrent("a node for the API and two for brains, started together on an empty database", () => {
  const started = new AsyncDisposableStack();
  let own: Postgres;
  let nodes: Nodes;
  let api: Node;
  let rig: Rig;
  beforeAll(async () => {
    own = started.use(await startPostgres());
    nodes = started.use(nodesOn(own.url, model, { limits: { model_attempts: 2 } }));
    [api] = await Promise.all(["api", "brain", "brain"].map((role) => nodes.addServer(["--role", role])));
    rig = rigAt(api, model);
  }, 600_000);
  afterAll(async () => {
    await started.disposeAsync();
    for (const { output } of nodes.servers) expect(output).not.toMatch(/^\s+at |Warning/m);
  });

  const get = async (path: string) => (await rig.http("GET", `/drover/v1/${path}`)).body;
  const jobs = () => query(own.url, "select state from drover_queue.job where name = 'turns'");

  inTurn("each keeps to its role, and turns spread over the brains", async () => {
    const brain = nodes.servers.find((node) => node !== api)?.url;
    expect((await fetch(`${brain}/healthz`)).status).toBe(200);
    expect(await (await fetch(`${brain}/v1/agents`)).text()).toContain("only the brain role");

    await until(async () => (await get("queues")).turns.slots === 2000);
    const held = gate();
    const sessions = await Promise.all(Array.from({ length: 12 }, () => rig.session(held.script, noTools)));
    for (const session of sessions) {
      await session.send(userMessage("go"));
      await until(() => session.requests.length > 0);
    }
    const listed = (await get("nodes")).data.map(
      (node: Json) => `${node.roles} ${node.state} ${node.turns.running > 0}`,
    );
    expect(listed.sort()).toEqual(["api ready false", "brain ready true", "brain ready true"]);
    expect((await get("queues")).turns).toMatchObject({ running: 12, waiting: 0 });
    held.open();
    for (const session of sessions) expect((await session.settled()).at(-1)).toMatchObject(endsWell);
  });

  inTurn("no message is stranded as turns end under it, and no job is left", async () => {
    const sessions = await Promise.all(Array.from({ length: 8 }, () => rig.session(steps(), noTools)));
    const texts = Array.from({ length: 12 }, (_, index) => `message ${index}`);
    await Promise.all(
      sessions.map(async (session) => {
        for (const [index, text] of texts.entries()) {
          await session.send(userMessage(text));
          await setTimeout(index * 5);
        }
        const events = await session.settled();
        expect(ofType(events, "user.message").map(textOf)).toEqual(texts);
        expect(typesOf(events)).not.toContain("session.status_rescheduled");
      }),
    );
    await until(async () => (await jobs()).length === 0);
  });

  inTurn("an interrupt or a deletion reaches a brain on another node, even if its news is lost", async () => {
    const [told, untold, deleted] = await Promise.all([1, 2, 3].map(() => rig.session(never, noTools)));
    for (const session of [told, untold, deleted]) await session.send(userMessage("go"));
    await until(() => [told, untold, deleted].every(({ requests }) => requests.length > 0));
    await told.send({ type: "user.interrupt" });
    await told.requests[0].closed;

    // Once a brain has been sent to look for the first time, only a change makes it look again.
    await setTimeout(2500);
    const silent = await Store.open(openPostgres(own.url), folderBlobs(scratchFolder()));
    await submit(silent, { tenant: "default", id: untold.id }, { type: "user.interrupt" });
    await silent.transaction((tx) => deleteSession(tx, { tenant: "default", id: deleted.id }));
    await silent.close();
    await Promise.all([untold.requests[0].closed, deleted.requests[0].closed]);
    await until(async () => (await jobs()).length === 0);
  });

  inTurn(
    "a due time is delivered, a far one delays no message, and a session that has lost its job gets another",
    async () => {
      const limited = (seconds: number) => (_: Json, earlier: Json[]) =>
        earlier.length > 0
          ? { text: "done" }
          : { error: { status: 429, message: "slow down", headers: { "retry-after": `${seconds}` } } };
      const [soon, far, restored] = await Promise.all([1, 55, 2].map((wait) => rig.session(limited(wait), noTools)));
      for (const session of [soon, far, restored]) await session.send(userMessage("go"));
      const drop = "delete from drover_queue.job where singleton_key = $1 and start_after > now() returning id";
      await until(async () => (await query(own.url, drop, [`default/${restored.id}`])).length > 0);

      await until(async () => (await far.retrieve()).status === "rescheduling");
      const [{ until: dueAt }] = await far.facts("thread.rescheduled");
      await far.send({ type: "user.interrupt" });
      await far.settled();
      expect((await far.log()).at(-1).at).toBeLessThan(dueAt);
      for (const session of [soon, restored]) expect((await session.settled()).at(-1)).toMatchObject(endsWell);
    },
  );

  inTurn("the API's node wakes background jobs and couriers that it does not run", async () => {
    using receiver = await site((response) => response.end());
    const endpoint = { url: receiver.url, event_types: ["session.deleted"] };
    expect((await rig.http("POST", "/drover/v1/webhook_endpoints", endpoint)).status).toBe(200);
    const expiring = await rig.session(steps(), { ...noTools, session: { drover: { expires_in_seconds: 1 } } });
    const deleted = await rig.session(steps(), noTools);
    await rig.client.beta.sessions.delete(deleted.id);
    await until(() => [expiring, deleted].every(({ id }) => receiver.visits.some(({ body }) => body.includes(id))));
    expect((await get("queues")).jobs.map(({ name }: Json) => name)).toContain("expiry");
  });

  inTurn("a crash of PostgreSQL loses no outcome that came meanwhile, and moves no turn", async () => {
    const answer = gate("sent once");
    using peer = await site(async (response) => response.end(await answer.script()));
    const agent = { tools: [], drover: httpTool(peer.url) };
    const session = await rig.session(steps({ name: "api", input: {} }), { agent });
    await session.send(userMessage("go"));
    await until(() => peer.visits.length > 0);
    await own.stop("SIGQUIT");
    answer.open();
    await setTimeout(500);
    await own.start();
    await until(() => session.requests.length === 2);
    await until(() => session.retrieve().catch(() => false));
    const events = await session.settled();
    expect([resultsOf(events), ofType(events, "session.status_rescheduled")]).toEqual([["sent once"], []]);
    await session.expectUsable();
  });

  inTurn("a drain hands a turn over at once, and a request that it cuts uses up no attempt", async () => {
    const held = gate();
    const session = await rig.session(held.script, noTools);
    await session.send(userMessage("go"));
    await until(() => session.requests.length === 1);
    const first = await until(() => ownerOf(nodes, session));
    expect(await first.stop()).toBe(0);
    await until(() => session.requests.length === 2);
    const second = await until(() => ownerOf(nodes, session));
    await Promise.all([second.stop(), first.start()]);
    await until(() => session.requests.length === 3);
    held.open();
    const events = await session.settled();
    expect([events.at(-1), ofType(events, "session.error")]).toMatchObject([endsWell, []]);
    const states = (await get("nodes")).data.map(({ state }: Json) => state);
    expect(states.sort()).toEqual(["ready", "ready", "stopped", "stopped"]);
  });
});

describe.concurrent("two whole servers and a hand", () => {
  let nodes: Nodes;
  let rigs: Rig[];
  beforeAll(async () => {
    nodes = nodesOn(await postgres.newDatabase(), model);
    rigs = (await Promise.all([nodes.addServer(), nodes.addServer()])).map((node) => rigAt(node, model));
    await nodes.addHand();
  }, 600_000);
  afterAll(() => nodes[Symbol.asyncDispose]());

  const otherThan = (node: Node) => rigs.find(({ server }) => server.url !== node.url) as Rig;

  inTurn("messages through both at once have one writer, and a resend with the same key adds nothing", async () => {
    let open = 0;
    const slow = async () => {
      expect(++open).toBe(1);
      await setTimeout(300);
      open--;
      return { text: "done" };
    };
    const session = await rigs[0].session(slow, noTools);
    const post = (rig: Rig, text: string) =>
      rig.http(
        "POST",
        `/v1/sessions/${session.id}/events`,
        { events: [userMessage(text)] },
        { "idempotency-key": text },
      );
    const [one, two, again] = await Promise.all([post(rigs[0], "one"), post(rigs[1], "two"), post(rigs[1], "one")]);
    expect([one.status, two.status, again.body]).toEqual([200, 200, one.body]);
    expect(
      ofType(await session.settled(), "user.message")
        .map(textOf)
        .sort(),
    ).toEqual(["one", "two"]);
    await through(rigs[1], session).expectUsable();
  });

  inTurn(
    "a command runs once through a drain and a freeze, the thawed node is refused, and kill -9 ends no turn",
    async () => {
      const commanding = await rigs[0].session(steps(bash("echo x >> n; sleep 14; cat n")));
      const replies: ReturnType<typeof gate>[] = [];
      const asking = await rigs[0].session(() => {
        replies.push(gate({ text: `reply ${replies.length + 1}` }));
        return replies.at(-1)?.script();
      }, noTools);
      await commanding.send(userMessage("go"));
      await until(async () => (await commanding.facts("tool.started")).length > 0);

      const first = await until(() => ownerOf(nodes, commanding));
      await first.stop();
      await through(otherThan(first), asking).send(userMessage("go"));
      const frozen = await until(() => ownerOf(nodes, asking));
      await until(async () => replies.length === 1 && (await ownerOf(nodes, commanding)) === frozen);
      frozen.signal("SIGSTOP");
      replies[0].open();
      await first.start();
      await until(async () => replies.length === 2 && (await ownerOf(nodes, commanding)) !== frozen);
      frozen.signal("SIGCONT");

      expect(resultsOf(await through(otherThan(first), commanding).settled())).toEqual(["x\n"]);
      expect([replies.length, await ownerOf(nodes, asking)]).toEqual([2, first]);
      await first.stop("SIGKILL");
      await until(() => replies.length === 3);
      replies[2].open();
      const events = await through(otherThan(first), asking).settled();
      expect([ofType(events, "agent.message").map(textOf), events.at(-1)]).toMatchObject([["reply 3"], endsWell]);
      await through(otherThan(first), commanding).expectUsable();
      expect(frozen.output).not.toMatch(/^\s+at |Warning/m);
    },
  );
});

test.concurrent("a deleted session's turn does not wait in the queue for its time", async () => {
  const url = await postgres.newDatabase();
  await using node = await bareQueue(url);
  const { store, leases } = node;
  node.start();
  const session = await newSession(store);
  await submit(store, session, userMessage("go"));
  await until(() => leases.length === 1);
  const { claim } = await Claim.take(store, session, { lease: leases[0] });
  await claim.release(Date.now() + 86_400_000);
  const jobs = () => query(url, "select start_after > now() + interval '1 hour' as is_far from drover_queue.job");
  expect(await jobs()).toEqual([{ is_far: true }]);

  await store.transaction((tx) => deleteSession(tx, session));
  expect(await jobs()).toEqual([{ is_far: false }]);
  await until(() => leases.length === 2);
  await expect(Claim.take(store, session, { lease: leases[1] })).rejects.toThrow(StaleClaim);
  expect(await jobs()).toEqual([]);
});

test.concurrent("a session outlives any number of deaths, and a lost lease cannot end its successor's", async () => {
  const url = await postgres.newDatabase();
  await using node = await bareQueue(url);
  const { store, leases, faults } = node;
  node.start();
  const session = await newSession(store);
  await submit(store, session, userMessage("go"));

  const silence = "update drover_queue.job set heartbeat_on = now() - interval '1 hour' where retry_count = $1";
  for (let deaths = 0; deaths < 5; deaths++) {
    while (leases.length < deaths + 2) await Promise.all([query(url, silence, [deaths]), setTimeout(400)]);
  }
  await until(() => leases.slice(0, -1).every(({ lost }) => lost.aborted));
  await store.transaction((tx) => leases[0].end(tx));
  leases[1].giveBack();
  const jobs = () => query(url, "select state, retry_count from drover_queue.job");
  expect(await jobs()).toEqual([{ state: "active", retry_count: 5 }]);

  const { claim } = await Claim.take(store, session, { lease: leases[5] });
  expect([await claim.release(null), await jobs(), faults]).toEqual([true, [], []]);
});

test.concurrent("a role needs a cluster, and a server past its memory limit drains and asks to be started again", async () => {
  const env = { ANTHROPIC_API_KEY: providerKey, ANTHROPIC_BASE_URL: model.url };
  const home = scratchFolder();
  const alone = launch(process.execPath, [droverBin, "serve", "--role", "brain"], {
    cwd: home,
    env: cleanEnv(home, env),
  });
  expect(await alone.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("role brain needs a cluster") });

  await using server = await new ServerProcess({ env, config: { node: { memory_max_mb: 1 } } }).start();
  expect(await server.running?.ended).toMatchObject({ code: 75, stderr: expect.stringContaining("memory_max_mb") });
});

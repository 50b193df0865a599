/** @module-tag slow */
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { startAbilityNews } from "../../src/jobs/abilities.ts";
import { limits } from "../../src/protocol/limits.ts";
import { readInbox } from "../../src/store/inbox.ts";
import { noteChange, noteVersion } from "../../src/store/invocations/abilities.ts";
import { listUntold, saveInvocation } from "../../src/store/invocations/invocations.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { published } from "../a2a/support.ts";
import { cron, deploy } from "../deployments/support.ts";
import { Clock } from "../support/clock.ts";
import { lowering } from "../support/lowered.ts";
import { scratchFolder, until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { newSession } from "../support/sessions.ts";
import { openLoopback, site } from "../support/site.ts";
import { Api, bound, edge, expectSame, named, times } from "./support.ts";

const rig = sharedRig({ config: openLoopback, lowered: { reapEveryMs: 500 } });
const clock = new Clock(rig.server);
const api = new Api(rig);

describe("a published agent's task", () => {
  edge("taskHistoryCharsMax", "the oldest message is cut", async (size, isPast) => {
    const caller = await published(api.holder, steps(), { drover: { workflow: 'return "Read.";' } });
    const room = limits.taskHistoryCharsMax - "Read.".length;
    const { history } = await caller.send("w".repeat(size - "Read.".length));
    expectSame(history.map(({ parts }: Json) => parts[0].text).join(), `${"w".repeat(room)}${isPast ? "…" : ""},Read.`);
  });

  test("pushesPerTaskMax: another is refused, and one can still be replaced", async () => {
    using receiver = await site((response) => response.end());
    const caller = await published(api.holder, steps());
    const { id: taskId } = await caller.send("go");
    const create = (id: string) => ["CreateTaskPushNotificationConfig", { taskId, id, url: receiver.url }] as const;
    for (const id of named(limits.pushesPerTaskMax)) await caller.call(...create(id));
    expect(await caller.refusal(...create("more"))).toMatch(/^-32602 A task has at most 10 push/);
    await caller.call(...create("n0"));
    const { configs } = await caller.call("ListTaskPushNotificationConfigs", { taskId });
    expect(configs.map(({ id }: Json) => id).sort()).toEqual(named(limits.pushesPerTaskMax));
  });
});

describe("news of an agent's abilities", () => {
  /** A store with this many open tasks of one agent. No brain runs, so their news stays in their inboxes. */
  async function openTasks(count: number) {
    const store = await Store.open(openSqlite(join(scratchFolder(), "test.sqlite")), folderBlobs(scratchFolder()));
    const sessions = await Promise.all(times(count, () => newSession(store)));
    const saveVersion = (version: number) =>
      store.transaction((tx) =>
        noteVersion(tx, "default", { id: "agent_a", version, drover: { publish: true } } as Json),
      );
    await saveVersion(1);
    const at = new Date().toISOString();
    const task = { agent_id: "agent_a", key_id: "key_a", state: "working", created_at: at, updated_at: at };
    await store.transaction(async (tx) => {
      for (const { id } of sessions) {
        const invocation = { ...task, id: `inv_${id}`, session_id: id, abilities: { card_version: "1.0.0" } };
        await saveInvocation(tx, "default", { invocation } as Json);
      }
    });
    return {
      store,
      saveVersion,
      allTold: () => until(async () => (await listUntold(store, 1)).length === 0),
      news: () =>
        Promise.all(
          sessions.map(async (each) => (await readInbox(store, each)).map(({ change }: Json) => change.card_version)),
        ),
      [Symbol.asyncDispose]: () => store.close(),
    };
  }

  const { abilityNewsAtOnce: atOnce } = limits;
  test.each([atOnce, atOnce + 1, 10 * atOnce])("abilityNewsAtOnce: each of %i tasks is told once", async (count) => {
    using _ = lowering({ collectEveryMs: 3_600_000 });
    await using tasks = await openTasks(count);
    const { store } = tasks;
    await tasks.saveVersion(2);
    const transaction = store.transaction.bind(store);
    const open = { now: 0, most: 0 };
    vi.spyOn(store, "transaction").mockImplementation((work) => {
      open.most = Math.max(open.most, ++open.now);
      return transaction(work).finally(() => open.now--);
    });
    await using _job = startAbilityNews(store, expect.unreachable);
    await tasks.allTold();
    expect([open.most, await tasks.news()]).toEqual([atOnce, times(count, () => ["2.0.0"])]);
  });

  edge("abilityNewsMax", "and then a new version", async (size) => {
    await using tasks = await openTasks(1);
    await using _job = startAbilityNews(tasks.store, expect.unreachable);
    for (const _ of named(size)) {
      await tasks.store.transaction((tx) => noteChange(tx, "default", "agent_a", "tools"));
      await tasks.allTold();
    }
    await tasks.saveVersion(2);
    await tasks.allTold();
    expect(await tasks.news()).toEqual([[...times(limits.abilityNewsMax, (index) => `1.${index + 1}.0`), "2.0.0"]]);
  });
});

describe("a deployment", () => {
  test("upcomingRunsShown: of a schedule that has more", async () => {
    const { id, schedule } = await deploy(api.holder, { schedule: cron("0 0 29 2 *") });
    const years: number[] = schedule.upcoming_runs_at.map((time: string) => Number(time.slice(0, 4)));
    expect(years).toEqual(times(limits.upcomingRunsShown, (index) => years[0] + 4 * index));
    await api.post(`/v1/deployments/${id}/archive`);
  });

  test("runsPageSizeMax: a full page leads to the next, and a larger one is refused", async () => {
    const size = limits.runsPageSizeMax;
    const environment = await api.post("/v1/environments", { name: "gone" });
    const { id } = await deploy(api.holder, { environment_id: environment.id });
    await api.post(`/v1/environments/${environment.id}/archive`);
    const runs: string[] = [];
    while (runs.length <= size) runs.push(...(await api.ids(91, `/v1/deployments/${id}/run`, () => ({}))));
    const path = `/v1/deployment_runs?deployment_id=${id}&limit=`;
    expect((await api.get(path + size)).data).toHaveLength(size);
    expect((await api.all(path + size)).map((run) => run.id).sort()).toEqual(runs.sort());
    await expect(api.get(path + (size + 1))).rejects.toThrow(/^400 limit: /);
  });
});

describe("a dry run of an import", () => {
  const at = new Date().toISOString();
  const agent = (id: string) => ({
    id,
    created_at: at,
    archived_at: null,
    versions: [{ version: 1, updated_at: at, definition: { name: "a", model: "anthropic/a" } }],
  });
  const assuming = async (assumed: Json) => {
    const body = { ...agent("agent_a"), dry_run: true, assumed: { agents: [], skill_versions: [], ...assumed } };
    expect(await api.post("/drover/v1/imports/agents", body)).toMatchObject({ outcome: "added" });
  };
  bound("importAssumedMax", "members", /^400 assumed.agents: .*10000/, (size) =>
    assuming({ agents: named(size, "agent_n").map(agent) }),
  );
  bound("importAssumedMax", "versions of skills", /^400 assumed.skill_versions: .*10000/, (size) =>
    assuming({ skill_versions: named(size, "skill_").map((id) => ({ skill_id: id, version_id: id, name: "a" })) }),
  );
});

test("reserveRebuildMs: an instance's environment that failed to build is tried again after it, and not before", async () => {
  async function failing(name: string) {
    const setup_script = `echo ${name} $(date +%s%N); exit 3`;
    const { id: environment_id } = await api.post("/v1/environments", { name, drover: { setup_script } });
    const path = `/drover/v1/agents/${await api.holder.agent(steps())}`;
    const { id } = await api.post(`${path}/deploy`, { environment_id });
    const error = async () => (await api.get(`${path}/instances/${id}`)).warm_error;
    return { error, first: await until(error) };
  }
  const ahead = (ms: number) => clock.set(new Date(Date.now() + ms).toISOString());
  const { error, first } = await failing("first");
  await ahead(limits.reserveRebuildMs - 180_000);
  // Two builds, one after the other, give a third the time to show.
  for (const name of ["second", "third"]) await failing(name);
  expect(await error()).toBe(first);
  await ahead(limits.reserveRebuildMs);
  await until(async () => (await error()) !== first);
});

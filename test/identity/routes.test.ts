import { beforeAll, describe, expect, test } from "vitest";
import { findRule, ruleOf } from "../../src/api/access.ts";
import { routes } from "../../src/api/routes.ts";
import { keyScopes, withImplied } from "../../src/protocol/identity.ts";
import { until } from "../support/processes.ts";
import { sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";
import { bodies, dreamOf, queries, Things } from "./fixtures.ts";
import { Holder, newTenant, starting, tokenOf } from "./support.ts";

/** Made from the route table, so a route is tested from the day that it is added. */

const rig = sharedRig();
let owner: Holder;
let stranger: Holder;
let limited: Holder;
let strangersWorker: Holder;
let othersWorker: Holder;
let othersToken: Holder;

beforeAll(async () => {
  [owner, stranger] = [await newTenant(rig, "owner"), await newTenant(rig, "stranger")];
  limited = await owner.issue({ preset: "admin", agent_ids: [await owner.agent(steps())] });
  strangersWorker = await stranger.environmentKey(await stranger.selfHosted());
  const environment_id = await owner.selfHosted();
  othersWorker = await owner.environmentKey(environment_id);
  await owner.session({ environment_id });
  othersToken = tokenOf(rig, await othersWorker.get(`/v1/environments/${environment_id}/work/poll`));
});

const table = routes.map((route) => ({ ...route, name: `${route.method} ${route.path}`, rule: ruleOf(route) }));
const madeUp = (path: string) => path.replaceAll(":", "x");

test("every route has a line in the table of rules, and a route without one would be the operator's alone", () => {
  expect(table.filter((route) => !findRule(route)).map(({ name }) => name)).toEqual([]);
  expect(ruleOf({ method: "GET", path: "/drover/v1/novelties" }).scopes).toEqual([]);
  expect(ruleOf({ method: "GET", path: "/v1/sessions/:unchecked/notes" }).scopes).toEqual([]);
});

test.each(table)("$name refuses no key, and a key without the scope", async ({ method, path, rule }) => {
  expect(await new Holder(rig, { secret: "" }).tries(method, madeUp(path))).toMatch(/^401 /);
  const scopes = keyScopes.filter((scope) => !withImplied([scope]).some((each) => rule.scopes.includes(each)));
  const lacking = scopes.length > 0 ? await owner.issue({ scopes }) : othersWorker;
  expect(await lacking.tries(method, madeUp(path))).toMatch(/^403 (This route needs|Only the)/);
});

test("a viewer's key is refused by every route that changes anything, and an approver's by all but two", async () => {
  const open = async (preset: string) => {
    const holder = await owner.issue({ preset });
    const found = [];
    for (const { method, path, name } of table.filter(
      (route) => (route.method !== "GET" && !route.path.includes("/sign_")) || /poll|ports/.test(route.path),
    ))
      if (!(await holder.tries(method, madeUp(path))).startsWith("403")) found.push(name);
    return found;
  };
  expect(await open("viewer")).toEqual([]);
  expect(await open("approver")).toEqual([
    "POST /v1/sessions/:session/events",
    "POST /drover/v1/sessions/:session/resume",
  ]);
});

// The operator's routes are refused to every tenant, as is shown above. An end user's name is each tenant's own.
const named = table.filter(({ path, rule }) => /:(?!end_user)/.test(path) && rule.scopes.length > 0);

test.each(named)("$name refuses another tenant's ids", async ({ method, path, name, rule }) => {
  const things = new Things(owner, path);
  const url = (await things.filled()) + (queries[path] ?? "");
  const body = await bodies[name]?.(things);
  const isWorkers = rule.scopes[0] === "work:queue";
  expect(await (isWorkers ? strangersWorker : stranger).tries(method, url, body)).toMatch(/^404 /);

  // Within the tenant, the same holds for the keys of another agent, another environment and another work item.
  if (/:(agent|session|sandbox|dream|deployment|run|work)\b/.test(path))
    expect(await limited.tries(method, url, body)).toMatch(/^40[34] /);
  if (!path.includes(":skill")) expect(await othersWorker.tries(method, url, body)).toMatch(/^40[34] /);
  expect(await othersToken.tries(method, url, body)).toMatch(/^40[34] /);

  // The control: the ids are real, and the request is one that the route takes.
  if (path.endsWith("/context")) await finishTurn(await things.of("session"));
  const rightful = isWorkers ? await owner.environmentKey(await things.of("environment")) : owner;
  expect(await rightful.tries(method, url, body)).toMatch(/^(200|400 )/);
});

async function finishTurn(session: string): Promise<void> {
  await owner.post(`/v1/sessions/${session}/events`, { events: [userMessage("go")] });
  await until(async () => (await owner.get(`/v1/sessions/${session}`)).status === "idle");
}

describe("once the owner has some of everything", () => {
  const lists = table.filter(
    ({ method, path, rule }) => method === "GET" && !path.includes(":") && rule.scopes.length > 0,
  );
  // The stranger's own audit trail rightly holds the ids that it asked for.
  let bystander: Holder;
  beforeAll(async () => void (bystander = await newTenant(rig, "bystander")));
  const idsIn = async (holder: Holder, path: string) => {
    const response = await holder.fetch("GET", path);
    const ids = (await response.text()).match(/\b(?!jrnl|req)[a-z]+_[0-9A-Za-z]{24}\b/g) ?? [];
    return { status: response.status, ids };
  };

  test.each(lists)("$name shows another tenant none of it, and another agent's key no session", async ({ path }) => {
    const [own, other] = [await idsIn(owner, path), await idsIn(bystander, path)];
    expect([own.status, other.status]).toEqual([200, 200]);
    expect(other.ids.filter((id) => own.ids.includes(id))).toEqual([]);
    expect((await idsIn(limited, path)).ids.filter((id) => /^(sesn|sbx|drm|depl|drun|inst)_/.test(id))).toEqual([]);
  });

  const sessionWith: Record<string, (id: string) => object> = {
    agent: (agent) => ({ agent }),
    environment: (environment_id) => ({ environment_id }),
    store: (memory_store_id) => ({ resources: [{ type: "memory_store", memory_store_id }] }),
    file: (file_id) => ({ resources: [{ type: "file", file_id }] }),
    vault: (id) => ({ vault_ids: [id] }),
    sandbox: (sandbox_id) => ({ drover: { sandboxes: [{ name: "shared", sandbox_id }] } }),
    skill: (skill_id) => ({
      agent: { type: "agent_with_overrides", id: "agent_starter", skills: [{ type: "custom", skill_id }] },
    }),
  };

  test.each(Object.keys(sessionWith))("a new session cannot name another tenant's %s", async (kind) => {
    const body = starting(sessionWith[kind](await new Things(owner, "").of(kind)));
    expect(await stranger.tries("POST", "/v1/sessions", body)).toMatch(/^404 /);
    expect(await owner.tries("POST", "/v1/sessions", body)).toBe("200");
  });

  test("nor can a dream or a key", async () => {
    const things = new Things(owner, "");
    const key = { name: "k", preset: "viewer", agent_ids: [await things.of("agent")] };
    for (const [path, body] of Object.entries({ "/v1/dreams": await dreamOf(things), "/drover/v1/keys": key })) {
      expect(await stranger.tries("POST", path, body)).toMatch(/^404 /);
      expect(await owner.tries("POST", path, body)).toBe("200");
    }
  });
});

import { newAgent } from "../../src/api/managed/agents.ts";
import { newEnvironment } from "../../src/api/managed/environments.ts";
import { normaliseTools } from "../../src/api/managed/normalise.ts";
import { specOf } from "../../src/api/sandboxes/attach.ts";
import { enqueue, newItems, readInbox } from "../../src/store/inbox.ts";
import { createSession, findSession } from "../../src/store/sessions/sessions.ts";

/** For tests that work on a store without a server. */

export const anyAgent = (now = 0) => newAgent({ name: "test", model: "default" }, { objection: () => undefined }, now);
export const by = { actor: "key_test", now: 1 };

export async function newSession(store, { tenant = "default", tools = [], now = 1, ...more } = {}) {
  const agent = { ...anyAgent(), tools: normaliseTools(tools, "tools") };
  const environment = newEnvironment({ name: "test" }, 0);
  const settings = {
    agent,
    owner: { key_id: by.actor, end_user: null },
    environment_id: environment.id,
    sandboxes: [{ ...specOf(environment), name: "main", id: "sbx_test" }],
    title: null,
    metadata: {},
    budget: null,
    limits: {},
    stores: [],
    files: [],
    skills: [],
    repositories: [],
    vault_ids: [],
    ...more,
  };
  const { id } = await store.transaction((tx) => createSession(tx, { ...by, tenant, now }, settings));
  return { tenant, id };
}

export function submit(store, session, ...changes) {
  return store.transaction(async (tx) =>
    enqueue(tx, await findSession(tx, session), await readInbox(tx, session), newItems(changes, by)),
  );
}

import { invalid, notFound } from "../../protocol/errors.ts";
import type { SandboxStatus } from "../../protocol/hand.ts";
import { mainSandbox, sandboxParams } from "../../protocol/sandbox.ts";
import { timestamp } from "../../protocol/time.ts";
import { blueprintOf } from "../../sandboxes/policy.ts";
import type { Sandboxes } from "../../sandboxes/sandboxes.ts";
import { localHand } from "../../store/sandboxes/placements.ts";
import { listSandboxes, type SandboxRecord, usersOf } from "../../store/sandboxes/sandboxes.ts";
import { requireAtRest, requireOpenSession } from "../lookup.ts";
import { sessionView } from "../managed/sessions.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";
import { attach, detach, requireAttached, requireHands } from "./attach.ts";
import { handRoutes } from "./hands.ts";
import { requireSandboxInReach } from "./sharing.ts";

const noUsage: SandboxStatus["usage"] = { awake_seconds: 0, cpu_seconds: 0 };

/** The record, with what its hand says of each. */
async function sandboxViews({ store, hands, policy }: Sandboxes, tenant: string, records: readonly SandboxRecord[]) {
  const standings = await requireHands(hands.all());
  const lists = await requireHands(hands.ask((hand, signal) => hand.request({ method: "list" }, signal)));
  const users = await usersOf(
    store,
    tenant,
    records.map(({ id }) => id),
  );
  return records.map(({ id, owner, created_at, released, spec, marks, placement, hand: placedOn }) => {
    const key = placedOn ?? (placement === 0 ? localHand : undefined);
    const hand = standings.find((each) => each.key === key);
    const listed = hand && lists.get(hand.key)?.sandboxes;
    const status = listed?.find((each) => each.tenant === tenant && each.id === id && each.placement === placement);
    const isAway = placedOn !== null && !listed;
    const { driver, quotas } = blueprintOf(policy, spec);
    return {
      type: "sandbox",
      id,
      state: status?.state ?? (isAway ? "unreachable" : released ? "released" : "unplaced"),
      hand_id: ((status || isAway) && hand?.id) || null,
      owner,
      session_ids: users.flatMap((user) => (user.sandbox_id === id ? user.id : [])),
      environment_id: spec.environment_id,
      marks,
      driver,
      quotas,
      enforcement: hand?.drivers.find(({ name }) => name === driver)?.quotas ?? null,
      usage: status?.usage ?? noUsage,
      created_at: timestamp(created_at),
    };
  });
}

export const registryRoutes = [
  ...handRoutes,
  route({
    method: "GET",
    path: "/drover/v1/sandboxes",
    summary: "List sandboxes",
    query: byAgeQuery.omit({ include_archived: true }),
    handle: ({ store, sandboxes, tenant, query }) =>
      pageByAge(query, async (listing) => sandboxViews(sandboxes, tenant, await listSandboxes(store, tenant, listing))),
  }),
  route({
    method: "GET",
    path: "/drover/v1/sandboxes/:sandbox",
    summary: "Get a sandbox",
    async handle(call) {
      const { store, sandboxes, tenant, params } = call;
      const [view] = await sandboxViews(sandboxes, tenant, [await requireSandboxInReach(store, call, params.sandbox)]);
      if (!view) throw notFound("sandbox", params.sandbox);
      return view;
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/sandboxes",
    summary: "Give a session another sandbox",
    body: sandboxParams,
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      requireAtRest(session, "add a sandbox");
      return sessionView(await attach(tx, session, call.body, call), call.now);
    },
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/sessions/:session/sandboxes/:name",
    summary: "Take a sandbox from a session",
    async change(call, tx) {
      const session = await requireOpenSession(tx, call.tenant, call.params.session);
      requireAtRest(session, "remove a sandbox");
      const { id, name } = requireAttached(session, call.params.name);
      if (name === mainSandbox) throw invalid("A session cannot be without its main sandbox.");
      return sessionView(await detach(tx, session, id, call), call.now);
    },
  }),
];

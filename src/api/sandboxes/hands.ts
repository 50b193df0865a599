import { ApiError, notFound } from "../../protocol/errors.ts";
import type { HandResults, SandboxStatus } from "../../protocol/hand.ts";
import { timestamp } from "../../protocol/time.ts";
import { isPresent, type Standing } from "../../sandboxes/hands/hands.ts";
import type { Sandboxes } from "../../sandboxes/sandboxes.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { deleteHand, setDrained } from "../../store/sandboxes/hands.ts";
import { countPlaced, localHand } from "../../store/sandboxes/placements.ts";
import { route } from "../route.ts";
import { requireHands } from "./attach.ts";

const nothing: HandResults["list"] = { sandboxes: [], pools: [] };

/** A tenant sees its own sandboxes and pools. Where a hand is, and how much it has of others', is for the operator. */
async function handViews({ store, hands }: Sandboxes, { tenant, operator }: Caller) {
  const [standings, lists, placed] = await Promise.all([
    requireHands(hands.refresh().then(() => hands.all())),
    requireHands(hands.ask((hand, signal) => hand.request({ method: "list" }, signal))),
    countPlaced(store),
  ]);
  // The local hand says what it has only when it is first greeted, and a driver may have been installed since.
  const local = await hands.greetLocal();
  return standings.map(({ key, id, state, labels, capacity, record, ...offer }) => {
    const { sandboxes, pools } = lists.get(key) ?? nothing;
    const { drivers, tools } = (key === localHand && local) || offer;
    const count = (wanted: SandboxStatus["state"]) =>
      sandboxes.filter((each) => each.tenant === tenant && each.state === wanted).length;
    const host = {
      address: record?.said.address ?? null,
      version: record?.said.version ?? null,
      placed: hands.only ? sandboxes.length : (placed.get(key) ?? 0),
      joined_at: record ? timestamp(record.joined_at) : null,
      drained_at: record?.drained_at ? timestamp(record.drained_at) : null,
    };
    return {
      type: "hand",
      id,
      state,
      is_local: key === localHand,
      labels,
      capacity,
      last_seen_at: timestamp(record?.seen_at ?? Date.now()),
      drivers,
      tools,
      sandboxes: { running: count("running"), paused: count("paused"), stopped: count("stopped") },
      pools: pools.flatMap(({ tenant: owner, ...pool }) => (owner === tenant ? pool : [])),
      host: operator ? host : null,
    };
  });
}

async function requireJoined({ hands }: Sandboxes, id: string, deed: string): Promise<Standing> {
  await hands.refresh();
  const hand = (await requireHands(hands.all())).find((each) => each.id === id);
  if (!hand) throw notFound("hand", id);
  if (!hand.record) throw new ApiError(409, `The local hand cannot be ${deed}: it comes and goes with its server.`);
  return hand;
}

async function drain(call: Caller & { sandboxes: Sandboxes; params: { hand: string } }, at: number | null) {
  const { sandboxes } = call;
  const { id } = await requireJoined(sandboxes, call.params.hand, "drained");
  await sandboxes.store.transaction((tx) => setDrained(tx, id, at));
  await sandboxes.hands.publish();
  const view = (await handViews(sandboxes, call)).find((each) => each.id === id);
  if (!view) throw notFound("hand", id);
  return view;
}

export const handRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/hands",
    summary: "List hands",
    handle: async (call) => ({ data: await handViews(call.sandboxes, call) }),
  }),
  route({
    method: "POST",
    path: "/drover/v1/hands/:hand/drain",
    summary: "Move a hand's sandboxes to others, and give it no more",
    handle: (call) => drain(call, call.now),
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/hands/:hand/drain",
    summary: "Give a drained hand sandboxes again",
    handle: (call) => drain(call, null),
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/hands/:hand",
    summary: "Forget a hand that no longer announces itself",
    async handle({ store, sandboxes, params }) {
      const hand = await requireJoined(sandboxes, params.hand, "forgotten");
      if (isPresent(hand) && !hand.isSilent)
        throw new ApiError(409, `${hand.id} is running, and would join again. Stop it first.`);
      await store.transaction((tx) => deleteHand(tx, hand.id));
      await sandboxes.hands.publish();
      return { type: "hand_deleted", id: hand.id };
    },
  }),
];

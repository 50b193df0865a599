import type { Fact } from "../protocol/entries.ts";
import { noTokens } from "../protocol/session.ts";
import type { Due, Effect, Write } from "../session/actions.ts";
import { threadOf } from "../session/threads/tree.ts";
import type { Claim } from "../store/claim.ts";
import { replay } from "../store/sessions/replay.ts";
import { searchStores } from "../tools/server/memory-search.ts";
import { storeCheckpoints } from "./checkpoint.ts";
import type { Draft } from "./draft.ts";
import { makeMove } from "./harness/move.ts";
import { intendRequest } from "./intend.ts";
import { interpret } from "./interpret.ts";
import { overQuota } from "./quota.ts";
import { askModel } from "./request.ts";
import type { Outcome, Performer, World } from "./world.ts";

/** Adds to the draft what `decide` asked for. */
export async function write(world: World, { session }: Claim, draft: Draft, action: Due<Write>): Promise<void> {
  const { thread } = action;
  switch (action.type) {
    case "take": {
      const { change } = action.item;
      const past = change.type === "session.rewound" ? await replay(world.store, session, change.to) : undefined;
      return draft.take(thread, action.item, past?.state);
    }
    case "record":
      return draft.record(thread, action.fact);
    case "intend_request":
      return draft.record(thread, await intendRequest(world, session, threadOf(draft.state, thread)));
    case "intend_call":
      return draft.record(
        thread,
        await world.gateway.intend({ session, state: threadOf(draft.state, thread) }, action.call),
      );
  }
}

/** Carries out an effect whose intent is on disk. What comes back from outside has passed the text gate. */
export async function perform(performer: Performer, effect: Effect): Promise<Outcome[]> {
  if (effect.type === "request") {
    const { id: request_id, model } = effect.request;
    const error = await overQuota(performer, model);
    if (!error) return askModel(performer, effect.request);
    return [{ fact: { type: "model.failed", request_id, error, tokens: noTokens, cost: 0 } }];
  }
  if (effect.type === "move") return makeMove(performer, effect);
  if (effect.type === "interpret") return interpret(performer);
  return [await factsOf(performer, effect)].flat().map((fact) => ({ fact }));
}

function factsOf(
  performer: Performer,
  effect: Exclude<Effect, { type: "request" | "move" | "interpret" }>,
): Promise<Fact | Fact[]> {
  const { world, session, epoch, state, signal, log } = performer;
  const context = { session, epoch, state, signal };
  switch (effect.type) {
    case "checkpoint":
      return storeCheckpoints(performer, effect);
    case "recall":
      return recallMemories(performer, effect.query);
    case "list_tools":
      return world.gateway.listTools(context);
    case "read_cards":
      return world.gateway.readCards(context);
    case "withdraw":
      return world.gateway.withdraw(context);
    case "admit":
      return world.gateway.admit(context, effect.call);
    case "call":
      return world.gateway.run({ ...context, log, call: effect.call, journal: effect.journal });
    case "cancel":
      return world.gateway.cancel({ ...context, log, call: effect.call, journal: effect.journal });
  }
}

async function recallMemories({ world, session, state, signal }: Performer, query: string): Promise<Fact> {
  const { stores, agent } = state.settings;
  const search = { tenant: session.tenant, stores, query, limit: agent.drover.recall_memories ?? 0, signal };
  return world.gate.clean({ type: "memory.recalled", ...(await searchStores(world, search)) });
}

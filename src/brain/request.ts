import { type Judged, recordOf, runChain } from "../policy/chain.ts";
import type { Fact } from "../protocol/entries.ts";
import { newEntryId } from "../protocol/ids.ts";
import type { Charge } from "../protocol/model-request.ts";
import { noTokens } from "../protocol/session.ts";
import { promptOf } from "../session/context/fit.ts";
import { isRunOutside } from "../session/tools/tool.ts";
import type { OpenRequest } from "../session/turn.ts";
import { deedOf, sceneOf } from "../tools/parts.ts";
import { previewer } from "./previews.ts";
import type { Outcome, Performer } from "./world.ts";

const free: Charge = { tokens: noTokens, cost: 0 };

/** Makes a model request, between the interceptors that stand before and after it. */
export async function askModel(performer: Performer, request: OpenRequest): Promise<Outcome[]> {
  const id = newEntryId();
  const [fact, ...records] = performer.world.gate.clean(await exchange(performer, request, id));
  return [{ id, fact }, ...records.map((record) => ({ fact: record }))];
}

async function exchange(performer: Performer, request: OpenRequest, entryId: string): Promise<[Fact, ...Fact[]]> {
  const { world, session, state, signal } = performer;
  const { id: request_id, model, summarises } = request;
  const failed = (kind: "blocked" | "withheld", message: string, charge = free): Fact => ({
    type: "model.failed",
    request_id,
    error: { kind, message },
    ...charge,
  });
  const blocked = world.blocks.against(deedOf(performer));
  if (blocked) return [failed("blocked", `The request was not made: ${blocked}.`)];

  const scene = sceneOf(performer);
  const prompt = promptOf(state, request);
  const before = approved(
    await runChain(await world.interceptors.at("before_model", scene), prompt),
    state.turn.step.withheld,
  );
  const records = recordOf("before_model", before);
  if (before.objection) {
    const { action, reason } = before.objection;
    return [failed(action === "ask" ? "withheld" : "blocked", `The request was not made: ${reason}.`), ...records];
  }

  const afterLinks = await world.interceptors.at("after_model", { ...scene, prompt });
  let previews = 0;
  const preview = previewer(entryId, world.gate, (glimpse) => {
    if (!signal.aborted)
      world.store.hints.publish(session, {
        type: "preview",
        thread: state.thread,
        requestId: request_id,
        n: previews++,
        preview: glimpse,
      });
  });
  // A preview would show text that an interceptor has yet to see.
  const onDelta = summarises || afterLinks.length > 0 ? () => {} : preview;
  // A summary is not the agent speaking, and needs no deep thought. Where it is written still matters.
  const manner = summarises
    ? { settings: { inference_geo: state.settings.agent.model.inference_geo }, cacheKey: null }
    : { settings: state.settings.agent.model, cacheKey: session.id };
  const outcome = await world.models.ask({ model, prompt: before.subject, signal, onDelta, ...manner });
  const common = { request_id, ...outcome.charge };
  if (!outcome.ok) return [{ type: "model.failed", ...common, error: outcome.error }, ...records];

  const after = await runChain(afterLinks, { parts: outcome.parts });
  records.push(...recordOf("after_model", after));
  const { objection } = after;
  if (objection?.action === "block")
    return [failed("blocked", `The reply was discarded: ${objection.reason}.`, outcome.charge), ...records];
  const reply = { ...outcome, ...after.subject };
  if (summarises) {
    const texts =
      reply.ending === "refused" ? [] : reply.parts.flatMap((part) => (part.type === "text" ? [part.text] : []));
    return [{ type: "model.summarised", ...common, text: texts.join("") }, ...records];
  }

  const reviewed = await world.gateway.review(performer, entryId, reply);
  // A suspension holds back the server's own calls. A client would act on its calls at once, so those ask.
  const parts = reviewed.parts.map((part) =>
    objection && part.type === "tool_call" && part.permission === "allow" && isRunOutside(part.runner)
      ? { ...part, permission: "ask" as const, rule: objection.rule, reason: objection.reason }
      : part,
  );
  return [{ type: "model.replied", ...common, ending: reply.ending, parts }, ...records, ...reviewed.records];
}

/** To resume a session is to answer the question that suspended it. */
function approved<Subject>(judged: Judged<Subject>, wasAsked = false): Judged<Subject> {
  return wasAsked && judged.objection?.action === "ask" ? { ...judged, objection: undefined } : judged;
}

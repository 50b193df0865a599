import { z } from "zod";
import { promptDigest } from "../../models/digest.ts";
import { ApiError } from "../../protocol/errors.ts";
import type { Compaction, ModelContext } from "../../protocol/prompt.ts";
import { promptOf } from "../../session/context/fit.ts";
import { threadOf } from "../../session/threads/tree.ts";
import { findEntry, readLog } from "../../store/log.ts";
import { readLine } from "../../store/sessions/replay.ts";
import { requireSession } from "../lookup.ts";
import { route } from "../route.ts";
import { stateAt } from "./points.ts";

export const contextRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/context",
    summary: "Get the exact context that the model had at an event",
    query: z.strictObject({ at: z.string().optional() }),
    async handle({ store, tenant, params, query }): Promise<ModelContext> {
      const session = await requireSession(store, tenant, params.session);
      const at = query.at === undefined ? undefined : await findEntry(store, session, query.at);
      if (query.at !== undefined && !at) throw new ApiError(404, "at: names no event in this session's history");
      const thread = at?.thread ?? session.thread;
      const { value: request } = await readLog(store, session, {
        thread,
        to: at?.seq,
        order: "desc",
        type: "model.requested",
      }).next();
      if (request?.fact.type !== "model.requested")
        throw new ApiError(404, "The model had not been asked anything by then.");

      const state = threadOf(await stateAt(store, session, request.seq), request.thread);
      const compactions: Compaction[] = [];
      for await (const { fact, seq } of readLine(store, session, { to: request.seq, thread }, request.seq)) {
        // A summary stands for all that went before it.
        if (fact.type === "context.summarised") compactions.length = 0;
        if (fact.type.startsWith("context.")) compactions.push({ seq, ...fact } as Compaction);
      }

      const { type: _, paged_through: _paged, spare: _spare, summarises, ...intent } = request.fact;
      const prompt = promptOf(state, request.fact);
      return {
        type: "context",
        request_id: request.id,
        seq: request.seq,
        purpose: summarises ? "summary" : "step",
        ...intent,
        exact: promptDigest(prompt) === intent.digest,
        compactions,
        system: prompt.system,
        tools: prompt.tools.map(({ name, description, input_schema }) => ({ name, description, input_schema })),
        messages: prompt.messages,
      };
    },
  }),
];

import { z } from "zod";
import { notFound } from "../../protocol/errors.ts";
import type { WorkPlan } from "../../protocol/work-plan.ts";
import { findThread } from "../../session/threads/tree.ts";
import { requireSession } from "../lookup.ts";
import { id } from "../query.ts";
import { route } from "../route.ts";
import { stateAt } from "./points.ts";

export const workPlanRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/work_plan",
    summary: "Get the latest work plan, with its progress",
    query: z.strictObject({ thread_id: id.optional() }),
    async handle({ store, tenant, params, query }): Promise<{ data: WorkPlan | null }> {
      const tree = await stateAt(store, await requireSession(store, tenant, params.session));
      const { thread_id = tree.primary } = query;
      const thread = findThread(tree, thread_id);
      if (!thread) throw notFound("thread", thread_id);
      if (!thread.workPlan) return { data: null };
      const { isReminded: _, ...data } = thread.workPlan;
      return { data };
    },
  }),
];

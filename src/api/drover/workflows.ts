import { z } from "zod";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { WorkflowRun } from "../../protocol/workflows.ts";
import { runView } from "../../session/workflows/view.ts";
import { readLine } from "../../store/sessions/replay.ts";
import { requireSession } from "../lookup.ts";
import { cursor, encodeCursor, pageSize } from "../query.ts";
import { route } from "../route.ts";
import { stateAt } from "./points.ts";

export const workflowRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/workflow_runs",
    summary: "List a session's workflow runs with their steps, newest first",
    query: z.strictObject({ limit: pageSize(limits.pageSizeMax, 20), page: cursor({ to: z.int32().min(1) }) }),
    async handle({ store, tenant, params, query }): Promise<{ data: WorkflowRun[]; next_page: string | null }> {
      const session = await requireSession(store, tenant, params.session);
      const present = await stateAt(store, session);
      const to = Math.min(query.page?.to ?? Infinity, present.seq);
      const starts = readLine(store, session, { to, type: "workflow.created", order: "desc" }, present.seq);
      const data: WorkflowRun[] = [];
      let bytes = 0;
      for await (const { fact, seq, at } of starts) {
        if (fact.type !== "workflow.created") continue;
        if (data.length === query.limit || bytes > limits.pageBytesMax)
          return { data, next_page: encodeCursor({ to: seq }) };
        const later = readLine(store, session, { from: seq + 1, to: present.seq, thread: fact.thread_id }, present.seq);
        const run = await runView(fact, at, later, present);
        data.push(run);
        bytes += jsonBytesOf(run);
      }
      return { data, next_page: null };
    },
  }),
];

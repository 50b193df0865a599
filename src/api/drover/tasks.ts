import type { ListedTask } from "../../protocol/team.ts";
import { tasksOf } from "../../session/threads/tasks.ts";
import { requireSession } from "../lookup.ts";
import { route } from "../route.ts";
import { stateAt } from "./points.ts";

export const taskRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/tasks",
    summary: "List a team's tasks, oldest first",
    handle: async ({ store, tenant, params }): Promise<{ data: ListedTask[] }> => ({
      data: tasksOf(await stateAt(store, await requireSession(store, tenant, params.session))),
    }),
  }),
];

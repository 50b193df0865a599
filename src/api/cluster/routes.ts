import type { QueuesView } from "../../protocol/cluster.ts";
import { turnFigures } from "../../store/queue/figures.ts";
import { route } from "../route.ts";

export const clusterRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/nodes",
    summary: "List the servers, with those that have lately stopped or been lost",
    handle: async ({ queue }) => ({ data: await queue.nodes() }),
  }),
  route({
    method: "GET",
    path: "/drover/v1/queues",
    summary: "Count the turns that run and wait, and list the background jobs",
    async handle({ store, queue }): Promise<QueuesView> {
      const [turns, jobs] = await Promise.all([turnFigures(store, Date.now()), queue.jobs()]);
      return { type: "queues", turns, jobs: jobs.toSorted((a, b) => a.name.localeCompare(b.name)) };
    },
  }),
];

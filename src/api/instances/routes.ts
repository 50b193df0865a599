import type { z } from "zod";
import { type Instance, instanceDeploy, instanceTerminate, type NewInstance } from "../../protocol/instance.ts";
import { busySessionsOf, listInstances } from "../../store/invocations/instances.ts";
import { requireAgent } from "../lookup.ts";
import { byAgeQuery, flag, type Page, pageByAge } from "../query.ts";
import { type Call, route } from "../route.ts";
import { deploy } from "./deploy.ts";
import { requireInstance, statusOf } from "./lookup.ts";
import { terminate } from "./terminate.ts";

const listQuery = byAgeQuery.omit({ include_archived: true }).extend({ include_terminated: flag.default(false) });

async function pageOfInstances(
  call: Call<string, z.infer<typeof listQuery>, unknown>,
  agentIds: readonly string[] | undefined,
): Promise<Page<Instance>> {
  const { store, tenant, query } = call;
  const page = await pageByAge({ ...query, include_archived: query.include_terminated }, (listing) =>
    listInstances(store, tenant, agentIds, listing),
  );
  return { ...page, data: page.data.map(await statusOf(call, page.data)) };
}

export const instanceRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/deploy",
    summary: "Deploy an instance of an agent, and issue its key",
    body: instanceDeploy,
    shownOnce: "secret",
    change: (call, tx): Promise<NewInstance> => deploy(tx, call, call.params.agent, call.body),
  }),
  route({
    method: "POST",
    path: "/drover/v1/agents/:agent/terminate",
    summary: "Terminate an instance: revoke its key, and cancel its invocations",
    body: instanceTerminate,
    async change(call, tx): Promise<Instance> {
      const { tenant, params, body } = call;
      const { instance } = await terminate(tx, call, await requireInstance(tx, tenant, params.agent, body.instance_id));
      const { length } = await busySessionsOf(tx, tenant, [instance.id]);
      return { ...instance, open_invocations: length, warm_sandboxes: 0, warm_error: null };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/agents/:agent/instances",
    summary: "List an agent's instances",
    query: listQuery,
    handle: async (call) =>
      pageOfInstances(call, [(await requireAgent(call.store, call.tenant, call.params.agent)).id]),
  }),
  route({
    method: "GET",
    path: "/drover/v1/agents/:agent/instances/:instance",
    summary: "Get an instance",
    async handle(call): Promise<Instance> {
      const { instance } = await requireInstance(call.store, call.tenant, call.params.agent, call.params.instance);
      return (await statusOf(call, [instance]))(instance);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/instances",
    summary: "List the instances of all agents",
    query: listQuery,
    handle: (call) => pageOfInstances(call, call.agentIds),
  }),
];

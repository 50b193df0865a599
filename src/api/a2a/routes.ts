import type { HttpBindings } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { z } from "zod";
import { cardPath } from "../../protocol/a2a/wire.ts";
import { defaultTenant } from "../../protocol/ids.ts";
import { readContent } from "../../store/files.ts";
import { download } from "../download.ts";
import { publishedAgents, requirePublished } from "../invocations/published.ts";
import { requireInvocation, requireOutput } from "../invocations/read.ts";
import { readQuery } from "../request.ts";
import { type Route, route, type Services } from "../route.ts";
import { cardReply } from "./cards.ts";
import { directoryOf, directoryQuery, findPublic, publicAgents } from "./directory.ts";
import { restRefusal } from "./errors.ts";
import { returnOffer } from "./handoff.ts";
import { refuseRpc, serveRpc } from "./json-rpc.ts";
import { serveRest } from "./rest.ts";

/** The protocol has its own checks of the query and the body, and its own form of a refusal. */
const foreign = { query: z.looseObject({}), body: "raw", refuse: restRefusal } as const;

const cardPaths = [`/a2a/:agent/${cardPath}`, `/a2a/:agent/0.3/${cardPath}`] as const;

/** They pass all that any route does. A2A describes them, so they are not in `/openapi.json` or the typed client. */
export const a2aRoutes: Route[] = [
  route({
    method: "GET",
    path: "/a2a",
    summary: "List the cards of published agents",
    query: directoryQuery,
    refuse: restRefusal,
    handle: async (call) => directoryOf(call, call.tenant, await publishedAgents(call.store, call), call.query.skill),
  }),
  ...cardPaths.map((path) =>
    route({
      ...foreign,
      method: "GET",
      path,
      summary: "Get an agent's card",
      handle: async (call) => cardReply(call, call.tenant, await requirePublished(call.store, call, call.params.agent)),
    }),
  ),
  route({
    ...foreign,
    method: "GET",
    path: "/a2a/:agent/tasks/:task/files/:output",
    summary: "Download a task's output file",
    async handle(call) {
      const { store, tenant, params } = call;
      await requirePublished(store, call, params.agent);
      const view = await requireInvocation(store, call, params.task, params.agent);
      const file = await requireOutput(store, tenant, view, params.output);
      return download(await readContent(store, file), file.metadata.filename, file.metadata.mime_type);
    },
  }),
  route({
    ...foreign,
    method: "POST",
    path: "/a2a/:agent/tasks/:task/handoff",
    summary: "Ask for the workspace that a task was handed",
    handle: returnOffer,
  }),
  ...(["/a2a/:agent", "/a2a/:agent/"] as const).map((path) =>
    route({ ...foreign, method: "POST", path, summary: "JSON-RPC", hot: true, refuse: refuseRpc, handle: serveRpc }),
  ),
  ...(["GET", "POST", "DELETE"] as const).map((method) =>
    route({ ...foreign, method, path: "/a2a/:agent/*", summary: "HTTP+JSON", hot: true, handle: serveRest }),
  ),
];

type Env = { Bindings: HttpBindings };

/** What a request with no key may read. All else falls through to the routes, which ask for one. */
export function publicCards(services: Services): Hono<Env> {
  const hasKey = ({ req }: Context<Env>) =>
    req.header("x-api-key") || /^Bearer /i.test(req.header("authorization") ?? "");
  const readerOf = ({ req, env }: Context<Env>) => ({ ...services, raw: { request: req.raw, response: env.outgoing } });
  return new Hono<Env>()
    .get("/a2a", async (context, next) => {
      const query = directoryQuery.safeParse(readQuery(context.req.url)).data;
      if (hasKey(context) || !query) return next();
      const { tenant = defaultTenant, skill } = query;
      const agents = (await publicAgents(services, { tenant })).map(({ agent }) => agent);
      return context.json(await directoryOf(readerOf(context), tenant, agents, skill));
    })
    .on("GET", [...cardPaths], async (context, next) => {
      const found = !hasKey(context) && (await findPublic(services, context.req.param("agent") ?? ""));
      return found ? cardReply(readerOf(context), found.tenant, found.agent) : next();
    });
}

import { Hono } from "hono";
import { droverVersion } from "../host/version.ts";
import { originHeader } from "../models/models.ts";
import { ApiError } from "../protocol/errors.ts";
import { newId } from "../protocol/ids.ts";
import { clip } from "../protocol/text.ts";
import { jwksPath } from "../vault/signing.ts";
import { a2aRoutes, publicCards } from "./a2a/routes.ts";
import { absenceOf } from "./absent.ts";
import { ruleOf } from "./access.ts";
import { withinQuotas } from "./admission/draws.ts";
import { consolePages } from "./console/pages.ts";
import { offeredBlobs } from "./handoffs/routes.ts";
import { OpenRequests } from "./identity/open-requests.ts";
import { mcpPath, mcpRoutes } from "./mcp/routes.ts";
import { documentOf } from "./openapi/document.ts";
import { readReplies } from "./openapi/replies.ts";
import { routes } from "./routes.ts";
import { handAnnouncements } from "./sandboxes/joining.ts";
import { type App, type Env, errorReply, serve } from "./serve.ts";

export interface AppOptions extends Omit<App, "openRequests"> {
  readonly probes: Hono<Env>;
  /** What this server marks its own model requests with. */
  readonly origin: string;
}

export function createApp(options: AppOptions): Hono<Env> {
  const app = new Hono<Env>();
  app.use((context, next) => {
    context.env.outgoing.setHeader("request-id", newId("req"));
    return next();
  });
  app.route("/", options.probes);
  app.get(jwksPath, (context) => context.json({ keys: [options.services.vaults.signingKey.publicKey] }));
  let description: object | undefined;
  app.get("/openapi.json", async (context) =>
    context.json((description ??= documentOf(routes, await readReplies(), droverVersion()))),
  );
  app.route("/", consolePages(options.services.site));
  app.route("/", publicCards(options.services));
  app.route("/", offeredBlobs(options));
  app.route("/", handAnnouncements(options.services));
  const parts = { ...options, openRequests: new OpenRequests(options.services.store.news) };
  options.services.blocks.watch(() => parts.openRequests.recheck());
  for (const route of [...routes, ...a2aRoutes, ...mcpRoutes].map(withinQuotas)) {
    const rule = ruleOf(route);
    app.on(route.method, route.path, (context) =>
      serve(route, rule, context, parts).catch((error: unknown) => errorReply(error, context, options, route)),
    );
  }
  // This is how an MCP client learns that there is no standing stream, and no session to end.
  app.all(mcpPath, (context) => context.body(null, 405, { allow: "POST" }));
  app.all("*", async ({ req }) => {
    if (req.header(originHeader) === options.origin) throw new ApiError(421, ownBaseUrl);
    await options.authenticate(req.raw.headers);
    const absence = absenceOf(req.path);
    if (absence) throw new ApiError(501, absence);
    throw new ApiError(404, `There is no route ${req.method} ${clip(req.path, 200)}.`);
  });
  app.onError((error, context) => errorReply(error, context, options));
  return app;
}

const ownBaseUrl =
  "The model's base URL points at this very Drover server, which is no model provider. " +
  "ANTHROPIC_BASE_URL (or base_url) should name Drover for clients only: unset it where the server runs.";

import { fileURLToPath } from "node:url";
import { serveStatic } from "@hono/node-server/serve-static";
import { Hono } from "hono";
import { compress } from "hono/compress";
import { secureHeaders } from "hono/secure-headers";
import type { Site } from "./site.ts";

const root = fileURLToPath(new URL("../../../console/dist", import.meta.url));

/** Whatever a model's text might get into the page, it could run no script and reach no other host. */
const confined = secureHeaders({
  strictTransportSecurity: false,
  xFrameOptions: "DENY",
  contentSecurityPolicy: {
    defaultSrc: ["'none'"],
    scriptSrc: ["'self'"],
    styleSrc: ["'self'", "'unsafe-inline'"],
    imgSrc: ["'self'", "data:", "blob:"],
    fontSrc: ["'self'"],
    connectSrc: ["'self'"],
    baseUri: ["'none'"],
    formAction: ["'none'"],
    frameAncestors: ["'none'"],
  },
});

/** The console's files. It keeps its routes in the fragment and its links relative, so it works under any path. */
export function consolePages(site: Site): Hono {
  const pages = new Hono();
  // An asset's name holds the digest of its content.
  const caching = { "/": "no-cache", "/assets/*": "max-age=31536000, immutable" };
  for (const [path, cacheControl] of Object.entries(caching))
    pages.get(
      path,
      confined,
      async (context, next) => {
        site.admit(context.req.raw.headers);
        await next();
        if (context.res.ok) context.header("cache-control", cacheControl);
      },
      compress(),
      serveStatic({ root }),
      (context) => context.text("The console has no such file. Reload the page.", 404),
    );
  return pages;
}

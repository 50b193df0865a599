import type { HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import type { Authenticate } from "../api/auth.ts";
import type { Services } from "../api/route.ts";
import type { Setting } from "./setting.ts";

interface Parts {
  readonly services: Services;
  readonly authenticate: Authenticate;
}

/** `probes` are the routes that every node serves, whatever its role. */
export async function startTelemetry(_setting: Setting, _parts: Parts) {
  const probes = new Hono<{ Bindings: HttpBindings }>().get("/healthz", (context) => context.json({ status: "ok" }));
  return { probes, async [Symbol.asyncDispose]() {} };
}

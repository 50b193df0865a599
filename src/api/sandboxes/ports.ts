import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import { splice } from "../../net/splice.ts";
import { ApiError, invalid, messageOf } from "../../protocol/errors.ts";
import { forwardProtocol } from "../../protocol/headers.ts";
import { sandboxName } from "../../protocol/sandbox.ts";
import { requireUnblocked } from "../audit/unblocked.ts";
import { requireOpenSession } from "../lookup.ts";
import { check } from "../request.ts";
import { route } from "../route.ts";
import { requireAttached } from "./attach.ts";

const portNumber = z.coerce.number<string>().pipe(z.int().min(0).max(65535));

export const portRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/ports/:port",
    summary: "Upgrade the connection to one with a port inside a sandbox",
    query: z.strictObject({ sandbox: sandboxName.optional() }),
    // Bytes and not HTTP, so that nothing a sandbox serves is ever shown under this server's origin.
    async handle({ store, sandboxes, blocks, stopping, tenant, params, query, raw: { request, response } }) {
      const port = Number(check(portNumber, params.port, "port"));
      const session = await requireOpenSession(store, tenant, params.session);
      requireUnblocked(blocks, session, "forward a port");
      const sandbox = { tenant, id: requireAttached(session, query.sandbox).id };
      const { socket } = response;
      if (
        !socket ||
        !("upgrade" in response.req && response.req.upgrade) ||
        request.headers.get("upgrade") !== forwardProtocol
      )
        throw invalid(
          `Ask with "Connection: Upgrade" and "Upgrade: ${forwardProtocol}", as \`drover port-forward\` does.`,
        );
      const inner = await sandboxes
        .using(sandbox, (site) => site.hand.forward(site.sandbox, port))
        .catch((error: unknown) =>
          Promise.reject(new ApiError(503, `The port cannot be reached: ${messageOf(error)}.`)),
        );
      if (socket.destroyed) inner.destroy();
      const drop = () => socket.destroy();
      stopping.addEventListener("abort", drop);
      socket.on("close", () => stopping.removeEventListener("abort", drop));
      socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${forwardProtocol}\r\n\r\n`);
      splice(socket, inner);
      return RESPONSE_ALREADY_SENT;
    },
  }),
];

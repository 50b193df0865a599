import { Refused } from "../../net/guard.ts";
import { Rejected, ServerError } from "../../net/mcp/errors.ts";
import { errorResult } from "../../protocol/content.ts";
import { hopsMetaKey } from "../../protocol/delegation.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import type { McpServer } from "../../protocol/remote-tools.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { toolNamed } from "../../session/tools/offered.ts";
import { excerpt, type Mandate, neverLeft, type OutwardParts, outwardSource, Trail, transienceOf } from "../outward.ts";
import { holderOf, senderOf } from "../parts.ts";
import { unknownOutcome } from "../remote.ts";
import type { Aside, CallEnd, Context, StartedCall, ToolSource } from "../source.ts";
import type { Connection } from "./connection.ts";
import { resultOf } from "./content.ts";
import { asidesOf, changedLists, failed, type Listing, listingOf } from "./listing.ts";
import { type Lease, Pool } from "./pool.ts";

/** The agent's `mcp_servers`. */
export class RemoteServers implements AsyncDisposable {
  readonly source: ToolSource;
  readonly #pool: Pool;

  constructor(parts: OutwardParts) {
    this.#pool = new Pool(parts);
    this.source = outwardSource(
      (started, trail) => this.#call(started, trail),
      async (context, call) => {
        const server = serverOf(context, call);
        return server && (await parts.vaults.bearerFor(holderOf(context), server.url, "exact"))?.credential_id;
      },
    );
  }

  /** A server that fails keeps the tools that it had, so that the prompt stays as it was. */
  async listTools(context: Context): Promise<Aside[]> {
    const trail = new Trail();
    const signal = AbortSignal.any([context.signal, timeoutSignal(limits.mcpListMs)]);
    const listings = await Promise.all(
      context.state.settings.agent.mcp_servers.map((server) => this.#list({ ...context, signal }, server, trail)),
    );
    const listed = {
      type: "tools.listed",
      lists: changedLists(context.state, listings),
      egress: trail.records(),
    } as const;
    return trail.scrub([...listings.flatMap(({ warnings }) => warnings), listed]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#pool[Symbol.asyncDispose]();
  }

  async #list(context: Context, server: McpServer, trail: Trail, mayRetry = true): Promise<Listing> {
    try {
      using lease = await this.#pool.lease(nameIn(context, server), mandateOf(context, server, trail), context.signal);
      try {
        return await listingFrom(lease.connection, server, context.signal);
      } catch (error) {
        lease.connection.client.close();
        // A connection from an earlier turn may just have gone stale.
        if (!mayRetry || !lease.isReused) throw error;
      }
    } catch (error) {
      return failureAt(server, error);
    }
    return this.#list(context, server, trail, false);
  }

  async #call(started: StartedCall, trail: Trail, mayRetry = true): Promise<CallEnd> {
    const { state, call, signal } = started;
    const server = serverOf(started, call);
    if (!server || !call.mcp) return errorResult("The call was not run: the agent no longer has this server.");
    const warned = (error: unknown) => failureAt(server, error).warnings;
    let lease: Lease;
    try {
      lease = await this.#pool.lease(nameIn(started, server), mandateOf(started, server, trail), signal);
    } catch (error) {
      return { ...notRun(error), asides: warned(error) };
    }

    using _ = lease;
    const { connection } = lease;
    let end: CallEnd;
    try {
      const schema = toolNamed(state, call.name)?.input_schema ?? {};
      // Only a tool that is named as a Drover names its agents is told of the hops.
      const hops = call.mcp.tool.startsWith("agent_") ? { [hopsMetaKey]: (state.settings.hops ?? 0) + 1 } : undefined;
      const meta = (hops ?? started.trace) && { ...hops, ...started.trace };
      end = resultOf(await connection.client.call(call.mcp.tool, call.input, schema, signal, meta));
    } catch (error) {
      if (error instanceof Rejected && error.isForgotten) {
        connection.client.close();
        if (mayRetry) return this.#call(started, trail, false);
      }
      if (!(error instanceof ServerError)) return { ...failureOf(error), asides: warned(error) };
      end = errorResult(`The server answered with an error: ${reasonOf(error)}`);
    }
    return { ...end, asides: await changesAfter(started, connection, server) };
  }
}

function serverOf({ state }: Context, { mcp }: ToolCall): McpServer | undefined {
  return state.settings.agent.mcp_servers.find(({ name }) => name === mcp?.server);
}

/** A server may keep state for a connection, so each thread has its own. */
function nameIn({ state }: Context, { name }: McpServer): string {
  return `${state.thread}/${name}`;
}

function mandateOf(context: Context, { url }: McpServer, trail: Trail): Mandate {
  return { sender: senderOf(context), holder: holderOf(context), trail, audience: url, match: "exact" };
}

async function listingFrom(connection: Connection, { name }: McpServer, signal: AbortSignal): Promise<Listing> {
  const { client } = connection;
  const listing = await listingOf(name, await client.list(signal), { sendsHeaders: client.isModern });
  const said = connection.remarks;
  connection.remarks = JSON.stringify(listing.warnings);
  return said === connection.remarks ? { ...listing, warnings: [] } : listing;
}

/** The call's result is known, and must not be lost to a list that is slow. The next turn asks again in any case. */
async function changesAfter({ state, signal }: Context, connection: Connection, server: McpServer): Promise<Aside[]> {
  if (!connection.client.hasChanged) return [];
  const soon = AbortSignal.any([signal, timeoutSignal(limits.mcpRelistMs)]);
  return listingFrom(connection, server, soon).then(
    (listing) => asidesOf(state, [listing]),
    () => [],
  );
}

const reasonOf = (error: unknown) => excerpt(causeOf(error));

function failureAt({ name }: McpServer, error: unknown): Listing {
  const isDenial = error instanceof Rejected && error.isDenial;
  return failed(name, reasonOf(error), isDenial ? "mcp_authentication_failed_error" : "mcp_connection_failed_error");
}

function failureOf(error: unknown): CallEnd {
  if (neverLeft(error) || (error instanceof Rejected && error.status < 500)) return notRun(error);
  return { ...unknownOutcome(reasonOf(error)), transient: error instanceof Rejected ? transienceOf(error) : {} };
}

function notRun(error: unknown): CallEnd {
  const transient = error instanceof Rejected ? transienceOf(error) : error instanceof Refused ? undefined : {};
  return { ...errorResult(`The call was not run, as its server failed: ${reasonOf(error)}.`), transient };
}

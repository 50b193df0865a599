import type { Dispatcher } from "undici";
import { agentHeader, agentHeaderOf } from "../protocol/egress.ts";
import { causeOf } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import {
  destinationOf,
  onlyTo,
  type PrivateHost,
  privateHostsFor,
  type Target,
  targetOf,
  type Upstream,
} from "./destination.ts";
import type { Fetch } from "./fetch.ts";
import { type Network, Refused } from "./guard.ts";
import { type Hop, metered } from "./hop.ts";

/** On whose behalf a request is made. */
export interface Sender {
  readonly tenant: string;
  readonly environment?: string;
  readonly agent?: string;
  readonly session?: string;
  /** Is shown each address before it is looked up, those of redirects too. It throws `Refused` to forbid one. */
  readonly permit?: (url: URL) => void;
  /** Is given each request as it begins, to read once it is over. */
  readonly witness?: (hop: Readonly<Hop>) => void;
}

/** No connection came about, so the host has seen nothing of the request. */
export class Unreached extends Error {}

export interface GuardedParts {
  readonly allowPrivate: readonly PrivateHost[];
  readonly upstream: Upstream;
  readonly network: Network;
  readonly blocks: {
    against(deed: { tenant: string; host: string }): string | undefined;
    watch(changed: () => void): Disposable;
  };
}

/** The one client for addresses that a model or a tenant chose. */
export interface Guarded {
  /** Rejects with `Refused` if an address may not be reached, and `Unreached` if it cannot. The caller sets a deadline, and bounds what it reads. */
  fetchFor(sender: Sender): Fetch;
  /** Rejects with `Refused` if a request to it would be refused now. It sends nothing. */
  vet(sender: Sender, url: URL): Promise<void>;
  close(): Promise<void>;
}

const redirects = new Set([301, 302, 303, 307, 308]);
/** All that follows a redirect to another origin. Any other header could be a credential. */
const harmless = new Set(["accept", "accept-language", "user-agent", agentHeader]);

function requirePlain(url: URL): void {
  if (!/^https?:$/.test(url.protocol)) throw new Refused("only http and https addresses can be fetched");
  if (url.username || url.password) throw new Refused("an address must not hold a user name or password");
}

export function createGuarded({ allowPrivate, upstream, network, blocks }: GuardedParts): Guarded {
  /** Requests are ended by their signals: a dispatcher that is closing can no longer be destroyed. */
  const open = new Map<AbortController, { tenant: string; host: string }>();
  const watching = blocks.watch(() => {
    for (const [request, deed] of open) {
      const reason = blocks.against(deed);
      // Not `Refused`, which says that nothing was sent.
      if (reason) request.abort(new Error(reason));
    }
  });

  function destinationFor(sender: Sender, url: URL, target: Target) {
    const rules = { allow_private: privateHostsFor(allowPrivate, sender), upstream };
    return destinationOf(target, url.protocol === "https:", rules, network);
  }

  async function vet(sender: Sender, url: URL): Promise<void> {
    requirePlain(url);
    const target = targetOf(url);
    const reason = blocks.against({ tenant: sender.tenant, host: target.host });
    if (reason) throw new Refused(reason);
    await destinationFor(sender, url, target);
  }

  /** A connection serves one request, so each is dialled to the very addresses that were checked for it. */
  async function dispatcherFor(sender: Sender, url: URL, target: Target): Promise<Dispatcher> {
    const { Agent, ProxyAgent } = await import("undici");
    const destination = await destinationFor(sender, url, target);
    const patient = { headersTimeout: 0, bodyTimeout: 0 };
    if (destination.type === "proxy") return new ProxyAgent({ ...patient, uri: destination.url.href });
    return new Agent({ ...patient, connect: { timeout: limits.egressConnectMs, ...onlyTo(destination.addresses) } });
  }

  async function once(sender: Sender, url: URL, init: RequestInit): Promise<Response> {
    requirePlain(url);
    const hop: Hop = { method: init.method ?? "GET", ...targetOf(url), stage: "checking", bytes: 0 };
    sender.witness?.(hop);
    try {
      return await send(sender, url, init, hop);
    } catch (error) {
      hop.failure = causeOf(error);
      if (error instanceof Refused || hop.stage === "sent" || init.signal?.aborted) throw error;
      throw new Unreached(`${hop.host} could not be reached`, { cause: error });
    }
  }

  async function send(sender: Sender, url: URL, init: RequestInit, hop: Hop): Promise<Response> {
    sender.permit?.(url);
    const deed = { tenant: sender.tenant, host: hop.host };
    const refuseIfBlocked = () => {
      const reason = blocks.against(deed);
      if (reason) throw new Refused(reason);
    };
    refuseIfBlocked();
    const { fetch: undiciFetch } = await import("undici");
    const dispatcher = await dispatcherFor(sender, url, hop);
    refuseIfBlocked();
    const ending = new AbortController();
    open.set(ending, deed);
    hop.stage = "dialling";
    try {
      const signal = init.signal ? AbortSignal.any([init.signal, ending.signal]) : ending.signal;
      const request = { ...init, signal, redirect: "manual", dispatcher: dispatcher.compose(metered(hop)) };
      return await (undiciFetch as unknown as Fetch)(url, request as RequestInit);
    } finally {
      // It closes once the body has been read.
      const forget = () => open.delete(ending);
      dispatcher.close().then(forget, forget);
    }
  }

  const fetchFor =
    (sender: Sender): Fetch =>
    async (input, given = {}) => {
      let url = new URL(input instanceof Request ? input.url : input);
      const own = Object.fromEntries(new Headers(given.headers));
      let init = { ...given, headers: { ...own, [agentHeader]: agentHeaderOf(sender) } as Record<string, string> };
      for (let hops = 0; ; hops++) {
        const response = await once(sender, url, init);
        const location = redirects.has(response.status) && response.headers.get("location");
        if (!location || given.redirect === "manual") return response;
        await response.body?.cancel();
        if (given.redirect === "error") throw new Refused(`${url.host} answered with a redirect`);
        if (hops === limits.redirectsMax) throw new Refused(`there were more than ${limits.redirectsMax} redirects`);
        const next = URL.parse(location, url.href);
        if (!next) throw new Refused(`${url.host} answered with a redirect to no valid address`);
        if (response.status < 307 && init.method !== "HEAD") init = { ...init, method: "GET", body: undefined };
        if (next.origin !== url.origin) {
          if (init.body) throw new Refused(`${url.host} wants the request's body sent on to another origin`);
          init.headers = Object.fromEntries(Object.entries(init.headers).filter(([name]) => harmless.has(name)));
        }
        url = next;
      }
    };

  return {
    fetchFor,
    vet,
    async close() {
      watching[Symbol.dispose]();
      for (const request of open.keys()) request.abort(new Error("the server is stopping"));
    },
  };
}

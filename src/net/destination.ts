import { isIP, type LookupFunction } from "node:net";
import type { EgressRules } from "../protocol/egress.ts";
import { isInRange, type Network, Refused, vet } from "./guard.ts";

export interface Target {
  readonly host: string;
  readonly port: number;
}

export type Destination = Readonly<{ type: "direct"; addresses: string[] } | { type: "proxy"; url: URL }>;

export type Upstream = EgressRules["upstream"];

/** A private host or range that the operator has opened, to all or to some. */
export interface PrivateHost {
  readonly host: string;
  readonly tenant?: string;
  readonly environment?: string;
}

export function privateHostsFor(
  opened: readonly PrivateHost[],
  { tenant, environment }: Omit<PrivateHost, "host">,
): string[] {
  return opened
    .filter((entry) => (entry.tenant ?? tenant) === tenant && (entry.environment ?? environment) === environment)
    .map(({ host }) => host);
}

/** The URL parser has already made every spelling of a name or an address into one. */
export function targetOf(url: URL): Target {
  return {
    host: url.hostname.replace(/^\[|\]$|\.$/g, ""),
    port: Number(url.port || (url.protocol === "https:" ? 443 : 80)),
  };
}

/** Where a request goes, or a `Refused`. */
export async function destinationOf(
  { host, port }: Target,
  isTunnel: boolean,
  rules: Pick<EgressRules, "allow_private" | "upstream">,
  network: Network,
): Promise<Destination> {
  // `targetOf` has taken off one final dot. A resolver would take off another, and so find a name that is blocked.
  if (host.endsWith(".")) throw new Refused(`${host}. is not a valid name`);
  const proxy = proxyFor({ host, port }, isTunnel, rules.upstream);
  const vetted = vet(host, rules.allow_private, network);
  if (!proxy) return { type: "direct", addresses: await vetted };
  // Behind a company's proxy, outside names often do not resolve here. One that does must still be public.
  await vetted.catch((error: unknown) => {
    if (error instanceof Refused) throw error;
  });
  return { type: "proxy", url: proxy };
}

/** Options for a socket, which then dials these addresses whatever its host is called. */
export function onlyTo(addresses: readonly string[]): { autoSelectFamily: true; lookup: LookupFunction } {
  const vetted = addresses.map((address) => ({ address, family: isIP(address) }));
  return { autoSelectFamily: true, lookup: (_host, _options, answer) => setImmediate(answer, null, vetted) };
}

/** The company's proxy, if the way to this target leads through it. */
export function proxyFor(target: Target, isTunnel: boolean, { http, https, except }: Upstream): URL | undefined {
  const proxy = isTunnel ? https || http : http;
  if (!proxy || isExcepted(target, except)) return undefined;
  return new URL(proxy.includes("://") ? proxy : `http://${proxy}`);
}

function isExcepted({ host, port }: Target, noProxy: string): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => (isIP(entry) ? entry : entry.replace(new RegExp(`:${port}$`), "")))
    .some((entry) => {
      const domain = entry.replace(/^\*?\./, "");
      return (
        entry === "*" || (isIP(host) ? isInRange(host, entry) : domain !== "" && `.${host}`.endsWith(`.${domain}`))
      );
    });
}

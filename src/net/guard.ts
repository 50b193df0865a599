import { lookup } from "node:dns/promises";
import { networkInterfaces } from "node:os";
import ipaddr from "ipaddr.js";
import { limits } from "../protocol/limits.ts";
import { sharedLookups } from "./lookups.ts";

/** What a model chose is not trusted as what the operator configured is. These decide where it may lead. */

export class Refused extends Error {}

export interface Network {
  resolve(host: string): Promise<string[]>;
  /** This machine's own addresses, which count as private even where they are not. */
  own(): string[];
}

export const realNetwork: Network = {
  resolve: sharedLookups(
    async (host) => (await lookup(host, { all: true })).map(({ address }) => address),
    limits.lookupMs,
  ),
  own: () => Object.values(networkInterfaces()).flatMap((addresses) => addresses?.map(({ address }) => address) ?? []),
};

/** `*.example.com` matches every name below that domain, and not the domain itself. */
export function matchesHost(pattern: string, host: string): boolean {
  const wanted = pattern.toLowerCase();
  return wanted.startsWith("*.") ? host.endsWith(wanted.slice(1)) : host === wanted;
}

/** Whether an address is that of `entry`, or in its range. */
export function isInRange(address: string, entry: string): boolean {
  const parsed = ipaddr.process(address);
  if (ipaddr.isValid(entry)) return ipaddr.process(entry).toString() === parsed.toString();
  if (!ipaddr.isValidCIDR(entry)) return false;
  const [base, bits] = ipaddr.parseCIDR(entry);
  return base.kind() === parsed.kind() && parsed.match(base, bits);
}

function isPublic(address: string, network: Network): boolean {
  // The library takes the old IPv4-compatible form, such as ::7f00:1, for a public address.
  const isLocal = () => ["::/96", ...network.own()].some((entry) => isInRange(address, entry));
  return ipaddr.process(address).range() === "unicast" && !isLocal();
}

/**
 * The addresses of a host, if all may be reached. The caller dials these and not the name, so a second look-up
 * cannot give another answer.
 */
export async function vet(host: string, allowPrivate: readonly string[], network: Network): Promise<string[]> {
  const addresses = ipaddr.isValid(host) ? [host] : await network.resolve(host);
  const isOpened = (address: string) =>
    allowPrivate.some((entry) => matchesHost(entry, host) || isInRange(address, entry));
  if (addresses.every((address) => isPublic(address, network) || isOpened(address))) return addresses;
  throw new Refused(`${host} is a private address, which the operator has not opened`);
}

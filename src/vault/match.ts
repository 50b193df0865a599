import type { Auth } from "../protocol/vault.ts";

/** Which credential is for which address. */

export type Match = "exact" | "below";

/** The parser has lowered the scheme and host, dropped a default port and resolved `..`. */
function partsOf(address: string) {
  const { origin, pathname, search } = new URL(address);
  const segments = pathname.split("/");
  return { origin, path: segments.slice(0, segments.findLastIndex(Boolean) + 1).join("/"), search };
}

/** What no two credentials in use in one vault may share. */
export function subjectOf(auth: Auth): string {
  if (auth.type === "environment_variable") return auth.secret_name;
  const { origin, path, search } = partsOf(auth.mcp_server_url);
  return origin + path + search;
}

/** Servers differ on whether these lead out of a folder. */
const mayClimb = /(\/|%2f|%5c)(\.|%2e){2}(;|\/|%2f|%5c|$)/i;

/** How closely a credential fits an address. Zero is not at all. */
function fitOf(auth: Auth, wanted: ReturnType<typeof partsOf>, match: Match): number {
  if (auth.type === "environment_variable") return 0;
  const { origin, path, search } = partsOf(auth.mcp_server_url);
  if (origin !== wanted.origin) return 0;
  if (path === wanted.path && search === wanted.search) return Infinity;
  const isBelow = !search && `${wanted.path}/`.startsWith(`${path}/`) && !mayClimb.test(wanted.path);
  return match === "below" && isBelow ? path.length + 1 : 0;
}

/** Of those that fit equally well, the first. */
export function bestFor<Candidate extends { readonly credential: { readonly auth: Auth } }>(
  candidates: readonly Candidate[],
  address: string,
  match: Match,
): Candidate | undefined {
  if (!URL.canParse(address)) return undefined;
  const wanted = partsOf(address);
  const fits = candidates.map(({ credential }) => fitOf(credential.auth, wanted, match));
  const best = Math.max(0, ...fits);
  return best > 0 ? candidates[fits.indexOf(best)] : undefined;
}

import { type Target, targetOf } from "../../net/destination.ts";
import { matchesHost } from "../../net/guard.ts";
import type { EgressRules, LentCredential, LentRepository, Loan } from "../../protocol/egress.ts";
import type { Mark } from "../../protocol/trust.ts";

/** What a proxy allows at one moment. */

export type Rules = Omit<EgressRules, "loan">;

export interface Terms {
  readonly rules: Rules;
  /** The latest first. */
  readonly loans: readonly (Loan & { readonly guards: boolean })[];
  readonly isGuarded: boolean;
  readonly marks: readonly Mark[];
}

const isAmong = (patterns: readonly string[], host: string) => patterns.some((pattern) => matchesHost(pattern, host));

export function isNarrowed({ isGuarded, marks }: Terms): boolean {
  return isGuarded && marks.length > 0;
}

export function untrustedClause({ marks }: Terms): string {
  return `this sandbox holds untrusted content (from ${marks.slice(0, 3).join(", ")})`;
}

function isListed({ allowed_hosts }: Rules, loans: Terms["loans"], host: string): boolean {
  return isAmong(
    [...(allowed_hosts ?? []), ...loans.flatMap((loan) => [...loan.mcp_hosts, ...loan.granted_hosts])],
    host,
  );
}

/** A session that does not guard adds no host to the list of one that does. */
export function outlastsNarrowing({ rules, loans }: Terms, host: string): boolean {
  return isListed(
    rules,
    loans.filter(({ guards }) => guards),
    host,
  );
}

export function blockOf({ rules }: Terms, host: string): string | undefined {
  return isAmong(rules.blocked_hosts ?? [], host) ? `an operator has blocked ${host}` : undefined;
}

/** Why nothing may be sent to a host, if that is so. */
export function objectionTo(terms: Terms, host: string): string | undefined {
  const { rules, loans } = terms;
  const block = blockOf(terms, host);
  if (block) return block;
  if (rules.allowed_hosts && !isListed(rules, loans, host))
    return `${host} is not among this environment's allowed hosts`;
  if (isNarrowed(terms) && !outlastsNarrowing(terms, host))
    return `${host} is out of reach, as ${untrustedClause(terms)} and can now reach only the hosts that are listed or granted`;
  return undefined;
}

export function credentialsFor({ loans }: Terms, host: string): LentCredential[] {
  return loans
    .flatMap(({ credentials }) => credentials)
    .filter(({ id }, index, all) => all.findIndex((other) => other.id === id) === index)
    .filter(({ hosts }) => !hosts || isAmong(hosts, host));
}

export function repositoriesAt({ loans }: Terms, { host, port }: Target): LentRepository[] {
  return loans
    .flatMap(({ repositories }) => repositories)
    .filter(({ url }) => {
      const target = targetOf(new URL(url));
      return target.host === host && target.port === port;
    });
}

/** Whether a tunnel to some host might be looked into, so that programs must trust the proxy's certificates. */
export function mayInspect({ rules, loans, isGuarded }: Terms): boolean {
  const lends = loans.some(({ credentials, repositories }) => credentials.length + repositories.length > 0);
  const canNarrow = isGuarded && (!rules.allowed_hosts || loans.some(({ guards }) => !guards));
  return lends || canNarrow || !!rules.inspect;
}

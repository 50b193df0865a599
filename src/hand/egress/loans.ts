import { Refused } from "../../net/guard.ts";
import type { EgressRules, Loan } from "../../protocol/egress.ts";
import { primaryName } from "../../protocol/threads.ts";
import type { CredentialedWrite } from "../../protocol/trust.ts";
import { type Caller, labelOf } from "../caller.ts";
import type { Trust } from "../trust.ts";
import { answerTo, type Holds } from "./holds.ts";
import { type Rules, type Terms, untrustedClause } from "./terms.ts";

interface Lender extends Caller {
  readonly session: string;
  loan: Loan;
  /** Its calls that are running. */
  readonly calls: Set<Holds>;
  readonly expiry: NodeJS.Timeout;
}

const shut: Rules = {
  allowed_hosts: [],
  allow_private: [],
  requests_max: 1,
  bytes_max: 0,
  upstream: { http: "", https: "", except: "" },
};

const noGrants = { granted_hosts: [], answers: [] };

/**
 * What those who use a sandbox have lent its proxy. It is kept nowhere else. Where a session has several threads, what
 * each was granted serves only the requests that bear its label, and only while a call of its own runs: threads share a
 * user, so nothing keeps one from reading another's label.
 */
export class Loans {
  readonly #trust: Trust;
  #rules = shut;
  /** By label, with the latest last. */
  readonly #lenders = new Map<string, Lender>();

  constructor(trust: Trust) {
    this.#trust = trust;
  }

  /** Whether a thread goes by this label. */
  knows(label: string): boolean {
    return !!this.#lenders.get(label)?.thread;
  }

  isCalling(label: string): boolean {
    return !!this.#lenders.get(label)?.calls.size;
  }

  termsFor(label?: string): Terms {
    const trust = this.#trust;
    const serving = this.#serving(label);
    const isServed = (lender: Lender) => serving.has(lender) && (!lender.thread || lender.calls.size > 0);
    const termsOf = (lender: Lender) => ({
      ...lender.loan,
      ...(!isServed(lender) && { mcp_hosts: [], granted_hosts: [] }),
      guards: trust.isGuardedBy(lender.shell ?? ""),
    });
    const others = [...this.#lenders.values()].filter((lender) => !serving.has(lender));
    return {
      rules: this.#rules,
      loans: [...others, ...serving].map(termsOf).reverse(),
      isGuarded: trust.isGuarded,
      marks: trust.marks,
    };
  }

  take(who: Caller & { session: string }, given: EgressRules | null): void {
    const label = labelOf(who);
    const calls = this.#lenders.get(label)?.calls ?? new Set();
    this.#drop(label);
    if (!given) return;
    const { loan, ...rules } = given;
    this.#rules = rules;
    if (!loan) return;
    const lender: Lender = { ...who, loan, calls, expiry: setTimeout(() => expire(lender), loan.ms).unref() };
    this.#lenders.set(label, lender);
  }

  /** Until this call ends, the caller's writes can wait at it, and its loan does not expire. */
  attend(label: string, call: Holds): void {
    this.#lenders.get(label)?.calls.add(call);
    void call.closed.then(() => {
      const lender = this.#lenders.get(label);
      lender?.calls.delete(call);
      lender?.expiry.refresh();
    });
  }

  /** Resolves with the call to which a person has allowed the write. Only a session that lent its credential is asked. */
  async permit(write: CredentialedWrite, signal: AbortSignal, label?: string): Promise<Holds> {
    const lends = ({ loan }: Lender) =>
      [...loan.credentials, ...loan.repositories].some(({ id }) => id === write.credential);
    const lenders = () => [...this.#lenders.values()].filter(lends);
    const [call] = [...this.#serving(label)].filter(lends).flatMap(({ calls }) => [...calls]);
    const denials = lenders().flatMap(({ loan }) => loan.answers.filter(({ allowed }) => !allowed));
    const answer = answerTo(write, denials) ?? (await call?.ask(write, signal));
    const what = `${write.method} ${write.url}`;
    if (answer === false) throw new Refused(`the user did not allow ${what}`);
    if (!call || !answer) {
      const why = call ? "none came while it waited" : "no call was running that could ask for it";
      throw new Refused(`${what} needs approval, as ${untrustedClause(this.termsFor(label))}, and ${why}`);
    }
    if (lenders().length === 0) throw new Refused(`the credential for ${what} is gone`);
    return call;
  }

  block(blocked_hosts: string[]): void {
    this.#rules = { ...this.#rules, blocked_hosts };
  }

  withdraw(session: string, thread: string = primaryName): void {
    for (const lender of this.#lenders.values())
      if (lender.session === session && (lender.thread ?? primaryName) === thread)
        lender.loan = { ...lender.loan, ...noGrants };
  }

  end(session: string): void {
    for (const [label, lender] of this.#lenders) if (lender.session === session) this.#drop(label);
  }

  /** Nothing is allowed until the next call. */
  close(): void {
    for (const label of this.#lenders.keys()) this.#drop(label);
    this.#rules = { ...this.#rules, allowed_hosts: [] };
  }

  /** Those whose grants and running calls count for a request with this label, or with none. */
  #serving(label: string | undefined): Set<Lender> {
    const own = this.#lenders.get(label ?? "");
    if (own) return new Set([own]);
    const lenders = [...this.#lenders.values()];
    const threaded = new Set(lenders.flatMap(({ session, thread }) => (thread ? session : [])));
    return new Set(lenders.filter(({ session }) => !threaded.has(session)));
  }

  #drop(label: string): void {
    clearTimeout(this.#lenders.get(label)?.expiry);
    this.#lenders.delete(label);
  }
}

function expire(lender: Lender): void {
  if (lender.calls.size > 0) return;
  const repositories = lender.loan.repositories.map((repository) => ({ ...repository, token: undefined }));
  lender.loan = { ...lender.loan, ...noGrants, credentials: [], repositories };
}

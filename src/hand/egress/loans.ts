import { Refused } from "../../net/guard.ts";
import type { EgressRules, Loan } from "../../protocol/egress.ts";
import type { CredentialedWrite } from "../../protocol/trust.ts";
import type { Trust } from "../trust.ts";
import { answerTo, type Holds } from "./holds.ts";
import { type Rules, type Terms, untrustedClause } from "./terms.ts";

interface Lender {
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

/** What the sessions that use a sandbox have lent its proxy. It is kept nowhere else. */
export class Loans {
  readonly #trust: Trust;
  #rules = shut;
  /** By shell, with the latest last. */
  readonly #lenders = new Map<string, Lender>();

  constructor(trust: Trust) {
    this.#trust = trust;
  }

  get terms(): Terms {
    const trust = this.#trust;
    return {
      rules: this.#rules,
      loans: [...this.#lenders].map(([shell, { loan }]) => ({ ...loan, guards: trust.isGuardedBy(shell) })).reverse(),
      isGuarded: trust.isGuarded,
      marks: trust.marks,
    };
  }

  take(shell: string, session: string, given: EgressRules | null): void {
    const calls = this.#lenders.get(shell)?.calls ?? new Set();
    this.#drop(shell);
    if (!given) return;
    const { loan, ...rules } = given;
    this.#rules = rules;
    if (!loan) return;
    const lender: Lender = { session, loan, calls, expiry: setTimeout(() => expire(lender), loan.ms).unref() };
    this.#lenders.set(shell, lender);
  }

  /** Until this call ends, the session's writes can wait at it, and its loan does not expire. */
  attend(shell: string, call: Holds): void {
    this.#lenders.get(shell)?.calls.add(call);
    void call.closed.then(() => {
      const lender = this.#lenders.get(shell);
      lender?.calls.delete(call);
      lender?.expiry.refresh();
    });
  }

  /** Resolves with the call to which a person has allowed the write. Only a session that lent its credential is asked. */
  async permit(write: CredentialedWrite, signal: AbortSignal): Promise<Holds> {
    const lends = ({ loan }: Lender) =>
      [...loan.credentials, ...loan.repositories].some(({ id }) => id === write.credential);
    const lenders = () => [...this.#lenders.values()].filter(lends);
    const [call] = lenders().flatMap(({ calls }) => [...calls]);
    const denials = lenders().flatMap(({ loan }) => loan.answers.filter(({ allowed }) => !allowed));
    const answer = answerTo(write, denials) ?? (await call?.ask(write, signal));
    const what = `${write.method} ${write.url}`;
    if (answer === false) throw new Refused(`the user did not allow ${what}`);
    if (!call || !answer) {
      const why = call ? "none came while it waited" : "no call was running that could ask for it";
      throw new Refused(`${what} needs approval, as ${untrustedClause(this.terms)}, and ${why}`);
    }
    if (lenders().length === 0) throw new Refused(`the credential for ${what} is gone`);
    return call;
  }

  block(blocked_hosts: string[]): void {
    this.#rules = { ...this.#rules, blocked_hosts };
  }

  withdraw(session: string): void {
    for (const lender of this.#lenders.values())
      if (lender.session === session) lender.loan = { ...lender.loan, ...noGrants };
  }

  end(session: string): void {
    for (const [shell, lender] of this.#lenders) if (lender.session === session) this.#drop(shell);
  }

  /** Nothing is allowed until the next call. */
  close(): void {
    for (const shell of this.#lenders.keys()) this.#drop(shell);
    this.#rules = { ...this.#rules, allowed_hosts: [] };
  }

  #drop(shell: string): void {
    clearTimeout(this.#lenders.get(shell)?.expiry);
    this.#lenders.delete(shell);
  }
}

function expire(lender: Lender): void {
  if (lender.calls.size > 0) return;
  const repositories = lender.loan.repositories.map((repository) => ({ ...repository, token: undefined }));
  lender.loan = { ...lender.loan, ...noGrants, credentials: [], repositories };
}

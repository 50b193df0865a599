import type { Quotas } from "../../store/admission/quotas.ts";
import type { TermsInForce } from "../../store/admission/terms.ts";
import type { Rates } from "./rates.ts";
import type { Streams } from "./streams.ts";

/** Decides what a server takes on. */
export interface Admission {
  readonly terms: TermsInForce;
  readonly quotas: Quotas;
  readonly rates: Rates;
  readonly streams: Streams;
  /** For whoever has changed a tenant's terms. They hold here once it resolves, and on other nodes soon. */
  announceTerms(): Promise<void>;
}

import type { Admission } from "../api/admission/admission.ts";
import { Rates } from "../api/admission/rates.ts";
import { Streams } from "../api/admission/streams.ts";
import { openWindows } from "../api/admission/windows.ts";
import { limits } from "../protocol/limits.ts";
import { Quotas } from "../store/admission/quotas.ts";
import { TermsInForce } from "../store/admission/terms.ts";
import type { Store } from "../store/store.ts";
import type { Setting } from "./setting.ts";

export async function startAdmission({ config }: Setting, store: Store): Promise<Admission> {
  const terms = new TermsInForce(store, {
    quotas: config.quotas.tenant,
    end_user_quotas: config.quotas.end_user,
    rate_limits: { open_streams: limits.openStreamsPerKey, ...config.rate_limits },
  });
  await terms.refresh();
  store.news.keepFresh("terms", () => terms.refresh());
  return {
    terms,
    quotas: new Quotas(store, terms),
    rates: new Rates(terms, openWindows(store)),
    streams: new Streams(terms),
    announceTerms() {
      store.news.topic("terms").tellOthers(null);
      return terms.refresh();
    },
  };
}

import type { Admission } from "../api/admission/admission.ts";
import type { Store } from "../store/store.ts";
import type { Setting } from "./setting.ts";

export async function startAdmission(_setting: Setting, _store: Store): Promise<Admission> {
  return { async [Symbol.asyncDispose]() {} };
}

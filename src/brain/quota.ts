import type { ModelError } from "../protocol/model-request.ts";
import { quotaCodes } from "../protocol/quotas.ts";
import { describeBreach } from "../store/admission/quotas.ts";
import type { Performer } from "./world.ts";

/** Why a quota forbids a thread's next step, if one does. A step that asks no `model` costs only storage. */
export async function overQuota({ world, session, state }: Performer, model?: string): Promise<ModelError | undefined> {
  const { quotas } = world.admission;
  const holder = { ...session, end_user: state.settings.owner.end_user };
  const breach = await quotas.usedUpBy(holder, model ? ["storage_bytes", "spend_cents"] : ["storage_bytes"]);
  if (breach) return { kind: quotaCodes[breach.name], message: describeBreach(breach) };
  // A quota means nothing if some request under it could not be priced.
  if (!model || !(await quotas.isBound(holder, ["spend_cents"])) || !(await world.models.unpriced(model))) return;
  const message = `There is a quota on spend, and the model ${model} has no known price. Give it one in drover.yaml.`;
  return { kind: quotaCodes.spend_cents, message };
}

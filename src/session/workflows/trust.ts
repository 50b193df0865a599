import type { Exposure, ToolCall } from "../../protocol/entries.ts";
import { clean, joined, type Provenance } from "../../protocol/provenance.ts";
import type { Mark } from "../../protocol/trust.ts";
import type { CallSite } from "../../protocol/workflows.ts";
import type { ThreadState } from "../state.ts";

/** Where a plan's provenance meets the rest of Drover's trust: in its input, its calls, their results and its tasks. */

export function markedWith(marks: readonly Mark[] | undefined): Provenance {
  return marks?.length ? { marks, readers: null } : clean;
}

/** What the gateway's trust check holds against a call. As for a model's, that is all that its thread has read. */
export function exposureOfCall(state: ThreadState, _site: CallSite | undefined): Exposure {
  return state.exposure;
}

/** What a call's result adds to the provenance of the call itself. `marks` are those of its entry. */
export function provenanceOfResult(
  _state: ThreadState,
  _call: ToolCall,
  marks: readonly Mark[] | undefined,
): Provenance {
  return markedWith(marks);
}

/** A task draws only on the arguments that it was made of, whatever else the plan has read. */
export function exposureOfTask({ exposure }: ThreadState, site: CallSite): Exposure {
  return { marks: Object.values(site.arguments).reduce(joined, site.control).marks, private: exposure.private };
}

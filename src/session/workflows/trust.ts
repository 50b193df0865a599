import { clean, joined, type Provenance } from "../../protocol/provenance.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import type { Exposure, Mark } from "../../protocol/trust.ts";
import type { CallSite } from "../../protocol/workflows.ts";
import { earlierResult, isRecollection } from "../guarded/exchanges.ts";
import type { ThreadState } from "../state.ts";
import { toolNamed } from "../tools/offered.ts";

/** Where a plan's provenance meets the rest of Drover's trust: in its input, its calls, their results and its tasks. */

export function markedWith(marks: readonly Mark[] | undefined): Provenance {
  return marks?.length ? { marks, readers: null } : clean;
}

/** What a call's result adds to the provenance of the call itself. `marks` are those of its entry. */
export function provenanceOfResult(state: ThreadState, call: ToolCall, marks: readonly Mark[] | undefined): Provenance {
  if (isRecollection(call)) return earlierResult(state, call)?.provenance ?? clean;
  const readers = toolNamed(state, call.name)?.rules.readers;
  return readers ? { marks: marks ?? [], readers } : markedWith(marks);
}

/** A task draws only on the arguments that it was made of, whatever else the plan has read. */
export function exposureOfTask({ exposure }: ThreadState, site: CallSite): Exposure {
  return { marks: Object.values(site.arguments).reduce(joined, site.control).marks, private: exposure.private };
}

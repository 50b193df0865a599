import { plainText } from "../../../protocol/content.ts";
import type { CallResult } from "../../../protocol/hand.ts";
import { limits } from "../../../protocol/limits.ts";
import type { RepositoryResource } from "../../../protocol/repository.ts";
import type { StartedCall } from "../../source.ts";
import { type Report, readReport } from "./report.ts";
import { cloneScript, pageScript } from "./script.ts";

/** Gives what came of a step, or null for one that has not run and is not to. */
export type Ask = (step: StartedCall) => Promise<CallResult | null>;

/**
 * The cloning that one call waits for. Each step is a call of the hand's whose id follows from that call's, so the hand's
 * journal runs it once, and a later brain finds there all that an earlier one had learnt.
 */
export class Cloning {
  /** The ids of the steps that the journal may hold. */
  readonly asked = new Set<string>();
  readonly results = new Map<string, CallResult>();
  /** By repository: the latest that says more than `present`. */
  readonly reports = new Map<string, { repository: RepositoryResource; report: Report }>();

  /**
   * Takes up the tries that `recall` knows of. Those may have been in a sandbox that has since been made anew, so given
   * `run` it goes on until one of its own has ended. Returns whether it made one.
   */
  async follow(started: StartedCall, repository: RepositoryResource, recall: Ask, run?: Ask): Promise<boolean> {
    let hasTried = false;
    for (let attempt = 0; attempt < limits.cloneAttempts && !started.signal.aborted; attempt++) {
      const { report, isWhole } = await collect(async (page) => {
        const id = `${started.call.id}-${repository.id}-${attempt}-${page}`;
        const step = stepOf(started, id, page === 0 ? cloneScript(repository) : pageScript(repository, page));
        this.asked.add(id);
        const known = await recall(step);
        hasTried ||= page === 0 && !known && !!run;
        const result = known ?? (await run?.(step));
        // Only the wait has ended, and the step has yet to be stopped.
        if (started.signal.aborted) return null;
        if (result) this.results.set(id, result);
        return result;
      });
      if (report && report.type !== "present") this.reports.set(repository.id, { repository, report });
      if (hasTried && isWhole) break;
    }
    return hasTried;
  }
}

/** Reads one try's report, page by page. */
async function collect(
  pageAt: (page: number) => Promise<CallResult | null | undefined>,
): Promise<{ report?: Report; isWhole?: true }> {
  const brokenOff = (detail: string) => ({ report: { type: "failed", cause: "clone", detail } }) as const;
  let text = "";
  for (let page = 0; page < limits.clonePagesMax; page++) {
    const result = await pageAt(page);
    if (!result) return {};
    const output = plainText(result.content.slice(0, 1));
    if (result.is_error) return brokenOff(output);
    text += output;
    if (text.endsWith("\nend\n")) return { report: readReport(text), isWhole: true };
  }
  return brokenOff("its report has no end");
}

function stepOf(started: StartedCall, id: string, command: string): StartedCall {
  return {
    ...started,
    call: { ...started.call, id, name: "bash", input: { command, timeout_ms: limits.commandMsMax } },
  };
}

import { aborted } from "node:util";
import { withNotes } from "../protocol/content.ts";
import type { CallResult, HandRequestOf } from "../protocol/hand.ts";
import { sessionKey } from "../protocol/ids.ts";
import { isReadingTool } from "../protocol/tools.ts";
import { labelOf, shellOf } from "./caller.ts";
import type { PreparedCall } from "./calls.ts";
import { certificateVariables, provideCertificates } from "./egress/certificates.ts";
import { Holds } from "./egress/holds.ts";
import { egressNotes } from "./egress/report.ts";
import type { HandTool } from "./modules.ts";
import type { Watch } from "./quotas/warden.ts";
import { checkRoots } from "./roots.ts";
import type { Sandbox } from "./sandbox.ts";
import { runTool } from "./tools/run-tool.ts";
import type { CallContext } from "./tools/script.ts";

/** The loan is taken at once, so that a later message, such as a block, is never overwritten by it. */
export function prepareCall(
  sandbox: Sandbox,
  tools: ReadonlyMap<string, HandTool>,
  request: HandRequestOf<"execute">,
): PreparedCall {
  const holds = new Holds();
  sandbox.borrow(request, request);
  if (!isReadingTool(request.name)) sandbox.proxy?.loans.attend(labelOf(request), holds);
  return {
    abandon: () => holds.close(),
    run: (signal) => runCall(sandbox, tools, request, holds, signal),
    renew(lending) {
      sandbox.borrow(request, lending);
      holds.answer(lending.egress?.loan?.answers ?? []);
    },
    held: async () => ({ status: "held", write: await holds.next(), marks: sandbox.trust.marks }),
  };
}

/** Runs a tool in a sandbox, and adds all that the model and the server should know of what happened there. */
async function runCall(
  sandbox: Sandbox,
  tools: ReadonlyMap<string, HandTool>,
  request: HandRequestOf<"execute">,
  holds: Holds,
  cancelled: AbortSignal,
): Promise<CallResult> {
  const { shell, thread, call_id, name, input, roots, egress: rules } = request;
  const { tenant, id } = request.sandbox;
  using _ = sandbox.use();
  const needsCertificates = !!rules && !isReadingTool(name) && !!sandbox.proxy?.needsCertificates;
  const notices = sandbox.listenAs(shellOf(request));
  const overQuota = new AbortController();
  let watch: Watch | undefined;
  const limitsMet: string[] = [];
  const endWatch = async () => {
    limitsMet.push(...((await watch?.end()) ?? []));
    watch = undefined;
  };
  let touched = false;

  const context: CallContext = {
    sandbox: { tenant, id },
    shell,
    thread,
    signal: cancelled,
    overQuota: overQuota.signal,
    setTimer: holds.setTimer,
    proxyVariables: rules ? { ...rules.variables, ...(needsCertificates && certificateVariables) } : null,
    async guest() {
      const { guest, enclosure } = await sandbox.awake();
      if (!watch) (watch = enclosure.watch()).signal.addEventListener("abort", () => overQuota.abort());
      touched = !isReadingTool(name);
      if (needsCertificates) await provideCertificates(guest);
      return guest;
    },
    restart: sandbox.hasThreads ? undefined : () => endWatch().then(() => sandbox.restart()),
  };
  const result = (await checkRoots(context, roots)) ?? (await runTool(context, tools, name, input));

  await holds.close();
  await endWatch();
  const egress = sandbox.proxy?.report(labelOf(request)) ?? [];
  // Before the result, so that a write which the log tells of is in its bucket. An interrupt does not wait for that.
  const unstored = await storeVolumes(sandbox, cancelled);
  const notes = [...notices(), ...limitsMet, ...unstored, ...egressNotes(egress)];
  if (touched) sandbox.capture(call_id, { session: sessionKey(request.session) });
  return {
    ...withNotes(result, notes),
    ...(egress.length > 0 && { egress }),
    ...sandbox.trust.shown,
    changed: sandbox.mounts.changed(),
    touched,
  };
}

async function storeVolumes(sandbox: Sandbox, signal: AbortSignal): Promise<string[]> {
  const { loans } = sandbox.volumes;
  if (loans.length === 0) return [];
  const notes = sandbox.storeVolumes();
  // One that is only read has nothing to store, and at most tells of a failed read.
  if (!loans.some(({ writable }) => writable)) return notes;
  return Promise.race([notes, aborted(signal, notes).then(() => ["Changes to volumes may not be stored yet."])]);
}

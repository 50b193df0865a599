import { withNotes } from "../protocol/content.ts";
import type { CallResult, HandRequestOf } from "../protocol/hand.ts";
import { isReadingTool } from "../protocol/tools.ts";
import { egressNotes } from "./egress/report.ts";
import type { HandTool } from "./modules.ts";
import type { Watch } from "./quotas/warden.ts";
import type { Sandbox } from "./sandbox.ts";
import { runTool } from "./tools/run-tool.ts";

/** Runs a tool in a sandbox, and adds all that the model and the server should know of what happened there. */
export async function runCall(
  sandbox: Sandbox,
  tools: ReadonlyMap<string, HandTool>,
  { sandbox: { tenant, id }, shell, call_id, name, input, egress: rules }: HandRequestOf<"execute">,
  cancelled: AbortSignal,
): Promise<CallResult> {
  using _ = sandbox.use(rules);
  const notices = sandbox.listenAs(shell);
  const overQuota = new AbortController();
  let watch: Watch | undefined;
  const limitsMet: string[] = [];
  const endWatch = async () => {
    limitsMet.push(...((await watch?.end()) ?? []));
    watch = undefined;
  };
  let touched = false;

  const result = await runTool(
    {
      sandbox: { tenant, id },
      shell,
      signal: cancelled,
      overQuota: overQuota.signal,
      proxyVariables: rules ? (rules.variables ?? {}) : null,
      async guest() {
        const { guest, enclosure } = await sandbox.awake();
        if (!watch) (watch = enclosure.watch()).signal.addEventListener("abort", () => overQuota.abort());
        touched = !isReadingTool(name);
        return guest;
      },
      restart: () => endWatch().then(() => sandbox.restart()),
    },
    tools,
    name,
    input,
  );

  await endWatch();
  const egress = sandbox.proxy?.report() ?? [];
  const notes = [...notices(), ...limitsMet, ...egressNotes(egress)];
  if (touched) sandbox.capture(call_id);
  return {
    ...withNotes(result, notes),
    ...(egress.length > 0 && { egress }),
    changed: sandbox.mounts.changed(),
    touched,
  };
}

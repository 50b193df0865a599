import { type DeploymentRun, lastingErrorTypes, type Trigger } from "../../protocol/deployment.ts";
import { isDiskFull } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { Report } from "../../protocol/output.ts";
import type { TextGate } from "../../protocol/text.ts";
import { timestamp } from "../../protocol/time.ts";
import {
  type DeploymentRecord,
  type Firing,
  findDeployment,
  passTime,
  saveDeployment,
} from "../../store/deployments/deployments.ts";
import { insertRun } from "../../store/deployments/runs.ts";
import { attempt } from "../../store/savepoint.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";
import { announce } from "../../store/webhooks/announce.ts";
import { commitStaged } from "../change.ts";
import { stageSession } from "../managed/start.ts";
import type { Services, Staged } from "../route.ts";
import { pausedFor, startOf } from "./definition.ts";
import { isRefusal, runErrorOf } from "./failure.ts";
import { ownerOf } from "./owner.ts";
import { resourcesWithTokens } from "./tokens.ts";

type Runner = Services & { readonly gate: TextGate };

async function stageOwnSession(runner: Runner, record: DeploymentRecord, now: number): Promise<Staged<SessionRecord>> {
  const { store, vaults } = runner;
  const owner = await ownerOf(store, record, now);
  const resources = await resourcesWithTokens(store, vaults.safe, record);
  // A request's `runner` has its sender's reach, which is not the owner's.
  const starter = { ...runner, agentIds: undefined, ...owner, now };
  return stageSession(starter, startOf(record.deployment, resources));
}

/**
 * Prepares a run, whose change makes a session or else records why it could not. An error that `isRunError` disowns
 * rejects the change, and leaves no run.
 */
export async function stageRun(
  runner: Runner,
  record: DeploymentRecord,
  { trigger, now }: { trigger: Trigger; now: number },
  isRunError: (error: unknown) => boolean = isRefusal,
): Promise<Staged<DeploymentRun>> {
  const staged = await stageOwnSession(runner, record, now).catch(
    (error: unknown): Staged<SessionRecord> => ({ change: () => Promise.reject(error), discard: async () => {} }),
  );
  return {
    discard: () => staged.discard(),
    async change(tx) {
      const run: DeploymentRun = {
        type: "deployment_run",
        id: newId("drun"),
        deployment_id: record.id,
        agent: record.deployment.agent,
        trigger_context: trigger,
        session_id: null,
        error: null,
        created_at: timestamp(now),
      };
      try {
        run.session_id = (await attempt(tx, (part) => staged.change(part))).id;
      } catch (error) {
        if (!isRunError(error)) throw error;
        await staged.discard(tx);
        run.error = runner.gate.clean(runErrorOf(error));
      }
      await insertRun(tx, record.tenant, run);
      return run;
    },
  };
}

/** The run, its session and the next due time share a commit. So a firing has one run, whoever dies or races. */
export async function fire(
  runner: Runner & { readonly report: Report },
  firing: Firing,
  isLastTry: boolean,
): Promise<void> {
  const { store, report } = runner;
  const { tenant, due_at } = firing;
  const seen = await findDeployment(store, firing);
  if (seen?.due_at !== due_at) return;
  const now = Date.now();
  const trigger = { type: "schedule", scheduled_at: timestamp(due_at) } as const;
  const staged = await stageRun(runner, seen, { trigger, now }, (error) => {
    if (isRefusal(error)) return true;
    if (!isLastTry || isDiskFull(error)) return false;
    report(error);
    return true;
  });

  await commitStaged(staged, (change) =>
    store.transaction(async (tx) => {
      const record = await findDeployment(tx, firing);
      // If it was edited meanwhile it is still due, and the job comes back for it.
      if (record?.due_at !== due_at || record.body !== seen.body) return;
      const { id, error } = await change(tx);
      const outcome = error ? "deployment_run.failed" : "deployment_run.succeeded";
      await announce(tx, tenant, { type: "deployment_run.started", id }, { type: outcome, id });
      await passTime(tx, record, due_at, { fired_at: due_at, ...(!error && { last_run_at: now }) });
      const type = lastingErrorTypes.find((lasting) => lasting === error?.type);
      if (type)
        await saveDeployment(tx, tenant, pausedFor(record.deployment, { type: "error", error: { type } }, now), now);
    }),
  );
}

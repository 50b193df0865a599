import { isDeepStrictEqual } from "node:util";
import { type Application, type Applied, applyParams, type Declared, declaredPart } from "../../protocol/apply.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { appendRecords } from "../../store/audit/trail.ts";
import { findResource, idsNamed, saveAgentVersion, saveResource } from "../../store/catalog.ts";
import { lockName } from "../../store/locks.ts";
import type { Transaction } from "../../store/store.ts";
import { requireScope } from "../identity/reach.ts";
import { requirePublishable } from "../invocations/published.ts";
import { newAgent } from "../managed/agents.ts";
import { newEnvironment, requireWorkable } from "../managed/environments.ts";
import { asVersion, sessionAgentOf, withMultiagent } from "../managed/multiagent.ts";
import { requireSound } from "../managed/soundness.ts";
import { type Call, route } from "../route.ts";
import { requireVersions } from "../skills/versions.ts";

type Applying = Call<string, unknown, unknown>;

async function findDeclared(tx: Transaction, tenant: string, { type, id, name }: Declared): Promise<Applied["before"]> {
  const kind = `${type}s` as const;
  const [only, ...others] = id ? [id] : await idsNamed(tx, kind, tenant, name);
  if (!only) return null;
  if (others.length > 0)
    throw invalid(`name: several ${kind} have it (${[only, ...others].join(", ")}). Add id to say which is meant`);
  const found = await findResource(tx, kind, tenant, only);
  if (!found) throw invalid(`id: no ${type} has it. Leave it out to create one`);
  if (found.archived_at) throw invalid(`id: this ${type} is archived, and so cannot change`);
  return found;
}

/** What is declared is made as if it were new, so that nothing is left of a field that it no longer has. */
async function plan(tx: Transaction, call: Applying, declared: Declared): Promise<Applied> {
  const { tenant, models, now } = call;
  requireScope(call, `${declared.type}s:write`, `Applying an ${declared.type}`);
  const before = await findDeclared(tx, tenant, declared);
  // Its `self` must be the agent that it is to become.
  const identity = before?.type === "agent" && { id: before.id, version: before.version };
  let after =
    declared.type === "agent"
      ? await withMultiagent(tx, call, { ...newAgent(declared, models, now), ...identity }, declared.multiagent)
      : newEnvironment(declared, now);
  if (before && isDeepStrictEqual(declaredPart(before), declaredPart(after)))
    return { outcome: "unchanged", before, after: before };

  if (before) Object.assign(after, { id: before.id, created_at: before.created_at });
  if (after.type === "agent") {
    if (before?.type === "agent") after = asVersion(after, before.version + 1);
    await requireSound(await sessionAgentOf(tx, tenant, after, { isChecked: true }), call);
    await requirePublishable(tx, call, after);
    await requireVersions(tx, tenant, after.skills).catch(
      refusing((message) => message.replace(/^(skills: )?/, "skills: ")),
    );
  } else {
    if (before?.type === "environment" && before.config.type !== after.config.type)
      throw invalid(`config.type: cannot change from ${before.config.type}`);
    await requireWorkable(tx, call, after);
  }
  return { outcome: before ? "updated" : "created", before, after };
}

/** For `catch`: the same refusal, in other words. */
function refusing(reworded: (message: string) => string) {
  return (error: unknown): never => {
    throw error instanceof ApiError ? new ApiError(error.status, reworded(error.message)) : error;
  };
}

function isSame(one: Applied, other: Applied): boolean {
  if (one.after.type !== other.after.type) return false;
  return one.after.id === other.after.id || (one.after.name === other.after.name && !(one.before && other.before));
}

async function save(tx: Transaction, { tenant, actor, now }: Applying, { after }: Applied): Promise<void> {
  if (after.type === "agent") await saveAgentVersion(tx, tenant, after);
  else await saveResource(tx, "environments", tenant, after);
  const about = { subject: after.id, agent_id: after.type === "agent" ? after.id : undefined };
  const detail = { route: "POST /drover/v1/apply" };
  await appendRecords(tx, tenant, [{ type: "api.changed", at: now, actor, ...about, outcome: "200", detail }]);
}

export const applyRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/apply",
    summary: "Make agents and environments what is declared: all of them, or none",
    body: applyParams,
    async change(call, tx): Promise<Application> {
      const { resources, dry_run = false } = call.body;
      // Of two who declare the same new name, the second must find what the first has made.
      await lockName(tx, "apply", call.tenant);
      const data: Applied[] = [];
      for (const [index, declared] of resources.entries()) {
        const field = `resources[${index}]`;
        const applied = await plan(tx, call, declared).catch(
          refusing((message) => (/^\S+: /.test(message) ? `${field}.${message}` : `${field}: ${message}`)),
        );
        if (data.some((other) => isSame(other, applied)))
          throw invalid(`${field}.name: this ${declared.type} is declared twice`);
        data.push(applied);
      }
      if (!dry_run) for (const applied of data) if (applied.outcome !== "unchanged") await save(tx, call, applied);
      return { type: "application", dry_run, data };
    },
  }),
];

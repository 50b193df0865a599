import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { SessionAgent } from "../../protocol/agent.ts";
import { type Application, type Applied, applyParams, type Declared, declaredPart } from "../../protocol/apply.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { appendRecords } from "../../store/audit/trail.ts";
import { findResource, idsByName, saveAgentVersion, saveResource } from "../../store/catalog.ts";
import { lockName } from "../../store/locks.ts";
import type { Reader, Transaction } from "../../store/store.ts";
import { requireScope } from "../identity/reach.ts";
import { requirePublishable } from "../invocations/published.ts";
import { newAgent } from "../managed/agents.ts";
import { newEnvironment, requireWorkable } from "../managed/environments.ts";
import { asVersion, sessionAgentOf, withMultiagent } from "../managed/multiagent.ts";
import { requireSound } from "../managed/soundness.ts";
import { type Call, route } from "../route.ts";
import { requireVersions } from "../skills/versions.ts";

type Applying = Call<string, unknown, unknown>;

/** What there is, as one reader sees it. */
interface Present {
  readonly reader: Reader;
  readonly ids: Partial<Record<Declared["type"], ReadonlyMap<string, string[]>>>;
}

async function presentIn(reader: Reader, tenant: string, resources: readonly Declared[]): Promise<Present> {
  const ids: Present["ids"] = {};
  for (const { type, id } of resources) if (!id) ids[type] ??= await idsByName(reader, `${type}s`, tenant);
  return { reader, ids };
}

async function findDeclared(
  { reader, ids }: Present,
  tenant: string,
  { type, id, name }: Declared,
): Promise<Applied["before"]> {
  const kind = `${type}s` as const;
  const [only, ...others] = id ? [id] : (ids[type]?.get(name) ?? []);
  if (!only) return null;
  if (others.length > 0)
    throw invalid(`name: several ${kind} have it (${[only, ...others].join(", ")}). Add id to say which is meant`);
  const found = await findResource(reader, kind, tenant, only);
  if (!found) throw invalid(`id: no ${type} has it. Leave it out to create one`);
  if (found.archived_at) throw invalid(`id: this ${type} is archived, and so cannot change`);
  return found;
}

/** What is declared is made as if it were new, so that nothing is left of a field that it no longer has. */
async function plan(present: Present, call: Applying, declared: Declared, newId?: string): Promise<Applied> {
  const { tenant, models, now } = call;
  requireScope(call, `${declared.type}s:write`, `Applying an ${declared.type}`);
  const before = await findDeclared(present, tenant, declared);
  // Its `self` must be the agent that it is to become.
  const identity = before?.type === "agent" ? { id: before.id, version: before.version } : newId && { id: newId };
  let after =
    declared.type === "agent"
      ? await withMultiagent(
          present.reader,
          call,
          { ...newAgent(declared, models, now), ...identity },
          declared.multiagent,
        )
      : newEnvironment(declared, now);
  if (before && isDeepStrictEqual(declaredPart(before), declaredPart(after)))
    return { outcome: "unchanged", before, after: before };

  if (before) Object.assign(after, { id: before.id, created_at: before.created_at });
  if (after.type === "agent" && before?.type === "agent") after = asVersion(after, before.version + 1);
  return { outcome: before ? "updated" : "created", before, after };
}

/** Gives the agent with its members, once that is known to be sound. If it is what was `checked`, it is. */
async function soundAgent(reader: Reader, call: Applying, { outcome, after }: Applied, checked?: SessionAgent) {
  if (outcome === "unchanged" || after.type !== "agent") return undefined;
  const whole = await sessionAgentOf(reader, call.tenant, after, { isChecked: true });
  if (!isDeepStrictEqual(whole, checked)) await requireSound(whole, call);
  return whole;
}

/** What must still hold at the commit. */
async function requireUsable(tx: Transaction, call: Applying, { outcome, before, after }: Applied): Promise<void> {
  if (outcome === "unchanged") return;
  if (after.type === "agent") {
    await requirePublishable(tx, call, after);
    await requireVersions(tx, call.tenant, after.skills).catch(
      refusing((message) => message.replace(/^(skills: )?/, "skills: ")),
    );
  } else {
    if (before?.type === "environment" && before.config.type !== after.config.type)
      throw invalid(`config.type: cannot change from ${before.config.type}`);
    await requireWorkable(tx, call, after);
  }
}

/** One after another. A refusal names the resource. */
async function forEach<Result>(
  resources: readonly Declared[],
  work: (declared: Declared, index: number, earlier: readonly Result[]) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const [index, declared] of resources.entries()) {
    const placed = (message: string) => `resources[${index}]${/^\S+: /.test(message) ? "." : ": "}${message}`;
    results.push(await work(declared, index, results).catch(refusing(placed)));
  }
  return results;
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
    async stage(call) {
      const { store, body } = call;
      const { resources, dry_run = false } = body;
      const earlier = await presentIn(store, call.tenant, resources);
      // Checking agents compiles their tools' schemas, which can take seconds. No other work waits for that here.
      const checked = await forEach(resources, async (declared) => {
        await setImmediate();
        return soundAgent(store, call, await plan(earlier, call, declared));
      });
      return {
        async change(tx): Promise<Application> {
          // Of two who declare the same new name, the second must find what the first has made.
          await lockName(tx, "apply", call.tenant);
          const present = await presentIn(tx, call.tenant, resources);
          const data = await forEach<Applied>(resources, async (declared, index, planned) => {
            const applied = await plan(present, call, declared, checked[index]?.id);
            await soundAgent(tx, call, applied, checked[index]);
            await requireUsable(tx, call, applied);
            if (planned.some((other) => isSame(other, applied)))
              throw invalid(`name: this ${declared.type} is declared twice`);
            return applied;
          });
          if (!dry_run) for (const applied of data) if (applied.outcome !== "unchanged") await save(tx, call, applied);
          return { type: "application", dry_run, data };
        },
        async discard() {},
      };
    },
  }),
];

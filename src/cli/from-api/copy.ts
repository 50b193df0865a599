import type { BodyOf } from "../../client/contracts.ts";
import { environmentCreate } from "../../protocol/environment.ts";
import { OperatorError } from "../../protocol/errors.ts";
import { AgentCopier } from "./agents.ts";
import { knownPart, resource } from "./convert.ts";
import { type Copied, type Copying, copied, type Outcome, reasonFor } from "./copying.ts";
import { copyMemoryStore } from "./memory.ts";
import { copySkill, type SkillVersion } from "./skills.ts";
import { type Source, Unavailable } from "./source.ts";

/** Copies all that can come, each thing before what needs it, and tells of each as it is done. */
export async function copyAll(copying: Copying & { model?: string }, tell: (copied: Copied) => void): Promise<void> {
  const { source } = copying;
  const all = { include_archived: "true" };
  const failures: Copied[] = [];
  const listed = (type: Copied["type"], query: Record<string, string>) =>
    source.list(`/v1/${type}s`, query).catch((error: unknown) => {
      failures.push({ type, id: null, name: null, outcome: "left_behind", left_out: [reasonFor(error)] });
      return undefined;
    });
  const listings = [
    await listed("environment", all),
    await listed("skill", { source: "custom" }),
    await listed("memory_store", all),
    await listed("agent", all),
  ];
  if (listings.every((listing) => !listing)) {
    const reason = failures[0]?.left_out.join().replace(/\.$/, "");
    throw new OperatorError(`Nothing could be listed, as ${reason}. Is that the API's address?`);
  }
  for (const failure of failures) tell(failure);

  const [environments = [], skills = [], stores = [], agents = []] = listings.map((listing) => listing?.toReversed());
  const arrived: SkillVersion[] = [];
  for (const shown of environments) tell(await copied("environment", shown, () => copyEnvironment(copying, shown)));
  for (const shown of skills) tell(await copied("skill", shown, () => copySkill(copying, shown, arrived)));
  for (const shown of stores) tell(await copied("memory_store", shown, () => copyMemoryStore(copying, shown)));
  await new AgentCopier(copying, arrived, tell).copyAll(agents);
}

async function copyEnvironment({ source, client, dry_run }: Copying, shown: unknown): Promise<Outcome> {
  const environment = source.read(resource, shown, "environment");
  const { id, created_at, updated_at, archived_at } = environment;
  const { params, left_out } = knownPart(environment, environmentCreate.shape);
  const body = { ...params, id, created_at, updated_at, archived_at, dry_run };
  // The server checks it.
  const sent = body as BodyOf<"POST", "/drover/v1/imports/environments">;
  return { outcome: (await client.post("/drover/v1/imports/environments", { body: sent })).outcome, left_out };
}

const neverCopied = {
  vaults: "no server gives their secrets out",
  sessions: "between two Drovers, `drover export` moves one",
  deployments: "they would run on both servers",
  files: "upload those that you need",
};

/** The other kinds of which the source has some, and why they stay. */
export async function kindsThatStay(source: Source): Promise<{ type: string; reason: string }[]> {
  const found = [];
  for (const [type, reason] of Object.entries(neverCopied)) {
    const first = await source
      .pages(`/v1/${type}`, { limit: "1" })
      .next()
      .catch((error: unknown) => (error instanceof Unavailable ? undefined : Promise.reject(error)));
    if (first && !first.done && first.value.length > 0) found.push({ type, reason });
  }
  return found;
}

import { z } from "zod";
import { environmentCreate } from "./environment.ts";
import * as field from "./fields.ts";
import { formFile } from "./files.ts";
import { idPattern } from "./ids.ts";
import { limits } from "./limits.ts";
import { memoryLimits, memoryStoreCreate } from "./memory.ts";
import { skillCreate } from "./skills.ts";
import { marks } from "./trust.ts";

/** Resources that come from another server, with the ids and times that it gave them. */

/** Ids name tools and folders, so each kind keeps to its prefix. */
const idOf = (prefix: string) =>
  z.string().regex(idPattern, "is not an id").startsWith(prefix, `must begin with ${prefix}`);

const time = field.time.transform((text) => new Date(text).toISOString());

const times = { created_at: time, updated_at: time, archived_at: time.nullable() };
const dryRun = { dry_run: z.boolean().optional() };

export const environmentImport = environmentCreate.extend({ id: idOf("env_"), ...times, ...dryRun });

export const memoryStoreImport = memoryStoreCreate.extend({
  id: idOf("memstore_"),
  ...times,
  ...dryRun,
  /** Each is checked by itself, so that one which cannot come does not keep the others away. */
  memories: z
    .array(z.strictObject({ id: z.string(), path: z.string(), content: z.string(), marks: marks.optional() }))
    .max(memoryLimits.fullPageSizeMax),
});

export const memoryId = idOf("mem_");

const skillIds = { skill_id: idOf("skill_"), version_id: idOf("skill") };

export const skillVersionImport = z.strictObject({
  ...skillIds,
  display_name: skillCreate.shape.display_name,
  created_at: time,
  archive: formFile,
  dry_run: z.stringbool().optional(),
});

const importedAgent = z.strictObject({
  id: idOf("agent_"),
  created_at: time,
  archived_at: time.nullable(),
  /** Each `definition` is what would create the agent as it was then. They too are checked one by one. */
  versions: z
    .array(z.strictObject({ version: field.version, updated_at: time, definition: z.unknown() }))
    .min(1)
    .max(limits.importVersionsMax),
});

export const agentImport = importedAgent
  .extend({
    ...dryRun,
    /** What the agent needs, and a real run would have brought before it. */
    assumed: z
      .strictObject({
        agents: z.array(importedAgent).max(limits.importAssumedMax),
        skill_versions: z.array(z.strictObject({ ...skillIds, name: field.name })).max(limits.importAssumedMax),
      })
      .optional(),
  })
  .refine(({ assumed, dry_run }) => dry_run || !assumed, { path: ["assumed"], message: "is only for a dry run" });

export type ImportedAgent = z.infer<typeof importedAgent>;

export interface Imported {
  readonly type: "import";
  /** `extended` gained versions or memories. `differs` is here in another form, which was left as it is. */
  readonly outcome: "added" | "extended" | "unchanged" | "differs";
  /** The parts that did not come, and why. */
  readonly left_out: string[];
}

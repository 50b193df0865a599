import { z } from "zod";
import * as field from "./fields.ts";
import { formFile } from "./files.ts";
import { limits } from "./limits.ts";

export const skillsPath = "/mnt/session/skills";

const files = z.array(formFile).min(1).max(limits.skillFilesMax);
const label = z
  .string()
  .max(255)
  .regex(/^\P{Cc}*$/u, "must be one line")
  .optional();

export const skillVersionCreate = z.strictObject({ files });
/** The older SDKs say `display_title`. */
export const skillCreate = z.strictObject({ files, display_name: label, display_title: label });

export const skillsParams = z
  .array(
    z.discriminatedUnion("type", [
      z.strictObject({ type: z.literal("custom"), skill_id: z.string(), version: z.string().nullish() }),
      field.notBuiltType("anthropic"),
    ]),
  )
  .max(limits.skillsPerAgentMax);

export interface SkillReference {
  type: "custom";
  skill_id: string;
  /** A version's id, or `latest`. */
  version: string;
}

export interface Skill {
  type: "skill";
  id: string;
  display_name: string;
  latest_version_id: string;
  source: { type: "custom" };
  created_at: string;
  updated_at: string;
}

/** Something in a skill that its user should know of. It never quotes the skill. */
export interface SkillFinding {
  readonly rule: string;
  readonly file: string;
  /** Where the rule first fits in that file, from 1. */
  readonly line: number;
  readonly message: string;
}

export interface SkillVersion {
  type: "skill_version";
  id: string;
  skill_id: string;
  name: string;
  description: string;
  created_at: string;
}

/** A skill with its versions, oldest first. Each version's files are one zip, named by its digest. `findings` are those of its upload. */
export interface StoredSkill extends Pick<Skill, "id" | "display_name" | "created_at"> {
  versions: (SkillVersion & { digest: string; size_bytes?: number; findings?: readonly SkillFinding[] })[];
  archived_at: null;
}

/** The version that a session has, among its own blobs. */
export interface MountedSkill {
  readonly name: string;
  readonly description: string;
  readonly digest: string;
  /** Those of the session's agents that have it, each as `id@version`. */
  readonly agents: readonly string[];
  /** In place of `skillsPath`, where another skill of the session's has the same name. */
  readonly folder?: string;
}

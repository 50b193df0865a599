import { setImmediate as breath } from "node:timers/promises";
import { findingsIn } from "../policy/scanners/skill.ts";
import type { Warning } from "../protocol/entries.ts";
import type { SkillFinding } from "../protocol/skills.ts";

export interface SkillFiles {
  readonly name: string;
  /** Each is named by its path within the skill. */
  readonly files: readonly { readonly name: string; readonly content: Uint8Array | string }[];
}

export interface ScreenedSkill {
  readonly findings: readonly SkillFinding[];
  /** The skill must not load. */
  readonly blocks: boolean;
  /** Present if there are findings: what they are and whether the skill loads, ready for a `session.warned`. */
  readonly warning?: Warning;
}

export async function screenSkill({ name, files }: SkillFiles, action: "warn" | "block"): Promise<ScreenedSkill> {
  const findings: SkillFinding[] = [];
  for (const file of files) {
    const text = typeof file.content === "string" ? file.content : new TextDecoder().decode(file.content);
    findings.push(...findingsIn(file.name, text));
    await breath();
  }
  const [first] = findings;
  if (!first) return { findings, blocks: false };
  const blocks = action === "block";
  const message = `The skill ${name} ${blocks ? "is blocked" : "has a finding"}: ${first.file}, line ${first.line}, ${first.message}.`;
  return { findings, blocks, warning: { type: "unknown_error", cause: "skill_finding", message } };
}

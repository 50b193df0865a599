import { setImmediate as letOthersRun } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { findingsIn } from "../policy/scanners/skill.ts";
import type { Warning } from "../protocol/entries.ts";
import type { TenantPolicy } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import type { SkillFinding } from "../protocol/skills.ts";
import { clip } from "../protocol/text.ts";

/** Each is named by its path within the skill. */
type Files = readonly { readonly name: string; readonly content: Uint8Array | string }[];

/** A skill that has a digest is read only if it has not been scanned lately. */
export type SkillFiles = Readonly<{ name: string } & ({ files: Files } | { digest: string; read(): Promise<Files> })>;

export interface ScreenedSkill {
  readonly findings: readonly SkillFinding[];
  /** The skill must not load. */
  readonly blocks: boolean;
  /** Present if there are findings: what they are and whether the skill loads, ready for a `session.warned`. */
  readonly warning?: Warning;
}

const findingsNamed = 3;

export function skillScreen() {
  const scanned = new LRUCache<string, SkillFinding[], () => Promise<Files>>({
    max: limits.skillScansCachedMax,
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context: read }) => scan(await read()),
  });

  return async (tenant: string, skill: SkillFiles, action: TenantPolicy["skill_findings"]): Promise<ScreenedSkill> => {
    const findings = await ("files" in skill
      ? scan(skill.files)
      : scanned.forceFetch(`${tenant} ${skill.digest}`, { context: () => skill.read() }));
    if (findings.length === 0) return { findings, blocks: false };

    const blocks = action === "block";
    const named = findings
      .slice(0, findingsNamed)
      .map(({ file, line, message }) => `${JSON.stringify(clip(file, 200))}, line ${line}, ${message}`);
    if (findings.length > findingsNamed) named.push("and there is more");
    const message = `The skill ${skill.name} ${blocks ? "is blocked by policy" : "needs a look"}: ${named.join("; ")}.`;
    return { findings, blocks, warning: { type: "unknown_error", cause: "skill_finding", message } };
  };
}

async function scan(files: Files): Promise<SkillFinding[]> {
  const findings: SkillFinding[] = [];
  for (const { name, content } of files) {
    const text = typeof content === "string" ? content : new TextDecoder().decode(content);
    for (const reading of name === "SKILL.md" ? [text, await descriptionIn(text)] : [text]) {
      for (const finding of findingsIn(name, reading)) {
        const isNew = finding && !findings.some(({ file, rule }) => file === name && rule === finding.rule);
        if (isNew && findings.push(finding) === limits.skillFindingsMax) return findings;
        await letOthersRun();
      }
    }
  }
  return findings;
}

/** As it goes into the prompt: in the file, YAML's escapes could hide its words. */
async function descriptionIn(manifest: string): Promise<string> {
  const { readManifest } = await import("../protocol/manifest.ts");
  try {
    return readManifest(Buffer.from(manifest), "unnamed").description;
  } catch {
    // Whoever loads the skill reports that.
    return "";
  }
}

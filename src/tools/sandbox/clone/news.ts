import { posix } from "node:path";
import type { Interceptors } from "../../../interceptors/interceptors.ts";
import type { Warning } from "../../../protocol/entries.ts";
import { messageOf } from "../../../protocol/errors.ts";
import type { SessionRef } from "../../../protocol/ids.ts";
import { limits } from "../../../protocol/limits.ts";
import type { RepositoryResource } from "../../../protocol/repository.ts";
import { clip } from "../../../protocol/text.ts";
import type { FoundSkill, Report } from "./report.ts";

/** What the model and the client are told of a clone. */
export interface News {
  readonly notes: string[];
  readonly warnings: Warning[];
}

export async function newsOf(
  { url, mount_path }: RepositoryResource,
  report: Report,
  screen: { interceptors: Interceptors; session: SessionRef },
): Promise<News> {
  if (report.type === "present") return { notes: [], warnings: [] };
  if (report.type === "failed") {
    const message = clip(`${url} could not be cloned to ${mount_path}: ${report.detail}`, limits.errorCharsMax);
    const type = `repository_${report.cause}_error` as const;
    return { notes: [message], warnings: [{ type, cause: type, message, repository_url: url }] };
  }
  const lines: string[] = [];
  const warnings: Warning[] = [];
  for (const skill of report.skills.slice(0, limits.skillsPerAgentMax)) {
    const { line, warning } = await screened(`${mount_path}/${skill.path}`, skill, screen);
    if (line) lines.push(line);
    if (warning) warnings.push(warning);
  }
  const heading = `The repository at ${mount_path} has these skills. Before a task that one of them fits, read its file:`;
  return { notes: lines.length > 0 ? [heading, ...lines] : [], warnings };
}

async function screened(
  folder: string,
  { files }: FoundSkill,
  { interceptors, session }: { interceptors: Interceptors; session: SessionRef },
): Promise<{ line?: string; warning?: Warning }> {
  // The folder's name is shown to the model too, and no scanner has read it.
  const shown = clip(folder.replace(/[\p{Cc}\p{Cf}]/gu, "?"), 300);
  const leftOut = (why: string): { warning: Warning } => ({
    warning: { type: "unknown_error", cause: "skill_left_out", message: `The skill ${shown} is left out: ${why}` },
  });
  if (!/^[\w.-]{1,64}$/.test(posix.basename(folder)))
    return leftOut("its folder's name must be 1 to 64 letters, digits, dots, _ or -.");
  const manifest = files?.find(({ name }) => name === "SKILL.md");
  if (!files || !manifest) return leftOut("it is too large to scan.");
  const { blocks, warning } = await interceptors.screenSkill({ session }, { name: shown, files });
  if (blocks) return { warning };
  const { readManifest } = await import("../../../protocol/manifest.ts");
  try {
    const { description } = readManifest(manifest.content, posix.basename(folder));
    return { line: `- ${folder}/SKILL.md: ${description.replace(/\s+/g, " ")}`, warning };
  } catch (error) {
    return { warning: warning ?? leftOut(messageOf(error)).warning };
  }
}

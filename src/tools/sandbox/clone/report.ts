import { gunzipSync } from "node:zlib";
import { limits } from "../../../protocol/limits.ts";

export interface FoundSkill {
  /** Its folder, within the repository. */
  readonly path: string;
  /** Null if they could not all be read. */
  files: { name: string; content: Buffer }[] | null;
}

type Cause = "authentication" | "forbidden" | "not_found" | "checkout" | "clone";

export type Report = Readonly<
  { type: "present" } | { type: "cloned"; skills: FoundSkill[] } | { type: "failed"; cause: Cause; detail: string }
>;

const textOf = (word = "") => Buffer.from(word, "base64").toString();

/** A report is lines of words, in which all text is base64. It comes from a sandbox, so it may be anything. */
export function readReport(text: string): Report {
  const [[type, step = "", status, said] = [], ...rest] = text.split("\n").map((line) => line.split(" "));
  if (type === "present") return { type };
  if (type === "cloned") return { type, skills: skillsIn(rest) };
  if (status === "127") return { type: "failed", cause: "clone", detail: "the sandbox has no git" };
  if (status === "124")
    return { type: "failed", cause: "clone", detail: `it took over ${limits.cloneMs / 1000} seconds` };
  const detail = textOf(said).trim();
  return { type: "failed", cause: step === "clone" ? causeIn(detail) : "checkout", detail };
}

/** Git has one exit status for all of these, and says which in its last line. */
const causes: [RegExp, Cause][] = [
  [/^fatal: (Authentication failed|could not read (Username|Password))|returned error: 401$/, "authentication"],
  [/returned error: 403$/, "forbidden"],
  [/^fatal: Remote branch /, "checkout"],
  [/^fatal: repository .* not found$|returned error: 404$/, "not_found"],
];

function causeIn(said: string): Cause {
  const last = said.slice(said.lastIndexOf("\n") + 1);
  return causes.find(([pattern]) => pattern.test(last))?.[1] ?? "clone";
}

function skillsIn(lines: readonly string[][]): FoundSkill[] {
  const skills: FoundSkill[] = [];
  let room: number = limits.repositorySkillBytesMax;
  for (const [type, name, packed = ""] of lines) {
    if (type === "skill" || type === "oversize")
      skills.push({ path: textOf(name), files: type === "skill" ? [] : null });
    const skill = skills.at(-1);
    if (type !== "file" || !skill?.files) continue;
    try {
      const content = gunzipSync(Buffer.from(packed, "base64"), { maxOutputLength: Math.max(room, 1) });
      room -= content.length;
      skill.files.push({ name: textOf(name), content });
    } catch {
      skill.files = null;
    }
  }
  return skills;
}

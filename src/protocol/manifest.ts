import { isUtf8 } from "node:buffer";
import { parseDocument } from "yaml";
import { z } from "zod";
import { describeProblem, invalid } from "./errors.ts";

const frontMatter = z.object({
  name: z
    .string()
    .max(64)
    .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, "must be lower-case letters and digits, joined by single hyphens"),
  description: z.string().trim().min(1).max(1024),
});

export type Manifest = z.infer<typeof frontMatter>;

const lineBreak = /\r\n?|\n/;
const fault = (index: number, problem: string) => invalid(`SKILL.md, line ${index + 1}: ${problem}`);

/** What a SKILL.md says of its skill. One that gives no name has its folder's. */
export function readManifest(content: Buffer, folder: string | undefined): Manifest {
  if (!isUtf8(content) || content.includes(0)) {
    const isBad = (line: string) => line.includes("\0") || !isUtf8(Buffer.from(line, "latin1"));
    throw fault(content.toString("latin1").split(lineBreak).findIndex(isBad), "is not UTF-8. Save the file as UTF-8.");
  }
  const lines = new TextDecoder()
    .decode(content)
    .split(lineBreak)
    .map((line) => line.trimEnd());
  const start = Math.max(lines.findIndex(Boolean), 0);
  const end = lines.indexOf("---", start + 1);
  if (lines[start] !== "---" || end < 0) throw fault(start, "must begin with front matter between two lines of ---");

  // The failsafe schema keeps `name: 2048` as text.
  const fields = lines
    .slice(start + 1, end)
    .join("\n")
    .split(/\n(?=[\w-]+:)/);
  const document = parseDocument(fields.map(asMeant).join("\n"), { schema: "failsafe" });
  const [syntax] = document.errors;
  if (syntax) throw fault(start + (syntax.linePos?.[0].line ?? 0), syntax.message.replace(/ at line.*/s, ""));

  const given = { name: document.get("name") ?? folder, description: document.get("description") };
  const { data, error } = frontMatter.safeParse(given);
  if (!error) return data;
  const at = lines.findIndex((line, index) => index < end && line.startsWith(`${String(error.issues[0]?.path[0])}:`));
  throw fault(Math.max(at, start), describeProblem(error, "front matter"));
}

/**
 * People write prose after a key, in which YAML would take ": " for a mapping and " #" for a comment. So an unquoted
 * description is taken as it stands, and fields that Drover does not use are not parsed. Each line keeps its number.
 */
function asMeant(field: string): string {
  const [, key, value = ""] = /^([\w-]+):(.*)$/s.exec(field) ?? [];
  const breaks = field.replace(/[^\n]/g, "");
  if (key === undefined || key === "name") return field;
  if (key !== "description") return breaks;
  if (/^\s*["'>|]/.test(value)) return field;
  const prose = value.split("\n").filter((line) => line !== "" && !line.startsWith("#"));
  return `description: ${JSON.stringify(prose.map((line) => line.trim()).join(" "))}${breaks}`;
}

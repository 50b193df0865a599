import { zipSync } from "fflate";
import { parseDocument } from "yaml";
import { z } from "zod";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import { type FormFile, innerPath } from "../../protocol/files.ts";

const frontMatter = z.object({
  name: z
    .string()
    .max(64)
    .regex(/^[a-z0-9]+(-[a-z0-9]+)*$/, "must be lower-case letters and digits, joined by single hyphens")
    .optional(),
  description: z.string().trim().min(1).max(1024),
});

export interface Bundle {
  readonly name: string;
  readonly description: string;
  /** The files, in a folder of the skill's name. */
  readonly zip: Buffer;
}

/** Checks an upload whole, and packs it. */
export function bundleOf(files: readonly FormFile[]): Bundle {
  const paths = files.map(({ name }) => name);
  const taken = new Set<string>();
  for (const path of paths) {
    const { error } = innerPath.safeParse(path);
    if (error) throw invalid(describeProblem(error, `files: ${JSON.stringify(path.slice(0, 200))}`));
    if (taken.has(path) || paths.some((other) => other.startsWith(`${path}/`)))
      throw invalid(`files: ${path} is given twice, or as a folder too`);
    taken.add(path);
  }
  if (paths.length === 1 && paths[0]?.endsWith(".zip"))
    throw invalid("files: a zip is not supported by Drover yet. Send the skill's files one by one.");

  const folder = taken.has("SKILL.md") ? "" : `${paths[0]?.split("/")[0]}/`;
  const manifest = files.find(({ name }) => name === `${folder}SKILL.md`);
  if (!manifest || paths.some((path) => !path.startsWith(folder)))
    throw invalid("files: must all lie in one folder, with a SKILL.md at its top");
  const { name, description } = readManifest(new TextDecoder().decode(manifest.content), folder.slice(0, -1));
  const entries = files.map((file) => [`${name}/${file.name.slice(folder.length)}`, file.content] as const);
  return { name, description, zip: Buffer.from(zipSync(Object.fromEntries(entries), { level: 0 })) };
}

function readManifest(text: string, folder: string): { name: string; description: string } {
  const lines = text.split(/\r?\n/).map((line) => line.trimEnd());
  const end = lines.indexOf("---", 1);
  if (lines[0] !== "---" || end < 0)
    throw invalid("SKILL.md, line 1: must begin with front matter between two lines of ---");
  // People write "description: Use when: …", which YAML takes for a mapping. The line's meaning is plain.
  const quoted = lines
    .slice(1, end)
    .map((line) =>
      line.replace(/^description: +([^"'>|\s].*)$/, (whole, value: string) =>
        value.includes(": ") ? `description: ${JSON.stringify(value)}` : whole,
      ),
    );
  // The failsafe schema keeps `name: 2048` as text.
  const document = parseDocument(quoted.join("\n"), { schema: "failsafe" });
  const [syntax] = document.errors;
  if (syntax)
    throw invalid(`SKILL.md, line ${(syntax.linePos?.[0].line ?? 0) + 1}: ${syntax.message.split(" at line")[0]}`);

  const { data, error } = frontMatter
    .required()
    .safeParse({ name: document.get("name") ?? folder, description: document.get("description") });
  if (!error) return data;
  const at = lines.findIndex((line) => line.startsWith(`${String(error.issues[0]?.path[0])}:`));
  throw invalid(`SKILL.md, line ${Math.max(at, 0) + 1}: ${describeProblem(error, "front matter")}`);
}

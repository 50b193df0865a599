import { unzipSync, zipSync } from "fflate";
import { ApiError, describeProblem, invalid } from "../../protocol/errors.ts";
import { innerPath } from "../../protocol/files.ts";
import { limits } from "../../protocol/limits.ts";
import { type Manifest, readManifest } from "../../protocol/manifest.ts";
import { filesIn, isArchive, type SkillFile } from "./archive.ts";

export interface Bundle extends Manifest {
  /** The files, in a folder of the skill's name. */
  readonly zip: Buffer;
  /** The same, by their paths in that folder. */
  readonly files: readonly SkillFile[];
}

/** What macOS adds to a folder, and beside it in an archive. */
const litter = /(^|\/)(__MACOSX\/|\.DS_Store$|\._[^/]*$)/;

/** Checks an upload whole, and packs it. It is a skill's files, or one archive of them. */
export async function bundleOf(upload: readonly SkillFile[]): Promise<Bundle> {
  const archive = upload.length === 1 ? upload.find(isArchive) : undefined;
  const files = (archive ? await filesIn(archive) : upload).filter(({ name }) => !litter.test(name));
  if (files.length > limits.skillFilesMax) throw invalid(`files: a skill has at most ${limits.skillFilesMax}`);
  if (files.reduce((sum, { content }) => sum + content.length, 0) > limits.skillBytesMax)
    throw new ApiError(413, `files: are over the limit of ${limits.skillBytesMax} bytes`);

  const paths = files.map(({ name }) => name);
  const taken = new Set<string>();
  for (const path of paths) {
    const { error } = innerPath.safeParse(path);
    if (error) throw invalid(describeProblem(error, `files: ${JSON.stringify(path.slice(0, 200))}`));
    if (taken.has(path) || paths.some((other) => other.startsWith(`${path}/`)))
      throw invalid(`files: ${path} is given twice, or as a folder too`);
    taken.add(path);
  }

  const folder = taken.has("SKILL.md") ? undefined : paths[0]?.split("/")[0];
  const prefix = folder === undefined ? "" : `${folder}/`;
  const manifest = files.find(({ name }) => name === `${prefix}SKILL.md`);
  if (!manifest || paths.some((path) => !path.startsWith(prefix)))
    throw invalid("files: must all lie in one folder, with a SKILL.md at its top");
  const { name, description } = readManifest(manifest.content, folder ?? archive?.name.replace(/\..*/, ""));
  const inner = files.map((file) => ({ ...file, name: file.name.slice(prefix.length) }));
  const entries = inner.map((file) => [`${name}/${file.name}`, file.content] as const);
  return { name, description, files: inner, zip: Buffer.from(zipSync(Object.fromEntries(entries), { level: 0 })) };
}

/** The files of a zip that `bundleOf` made. */
export function unpack(zip: Buffer): { name: string; content: Uint8Array }[] {
  return Object.entries(unzipSync(zip)).map(([path, content]) => ({
    name: path.slice(path.indexOf("/") + 1),
    content,
  }));
}

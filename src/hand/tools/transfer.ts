import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { limits } from "../../protocol/limits.ts";
import { guestPaths } from "../../protocol/sandbox.ts";
import { runChecked, type ToolContext } from "./script.ts";

/**
 * Moves a workspace in or out as a tar archive, a chunk at a time. The sandbox's own `tar` does the work, so no
 * archive or link can reach the host. A new transfer clears away what an abandoned one left.
 */

const options = { timeoutMs: limits.commandMs };

function opening(transfer: string): string {
  return `archive=${guestPaths.state}/${transfer}.tar
    [[ -e $archive ]] || find ${guestPaths.state} -maxdepth 1 -name '*.tar' -mmin +60 -delete`;
}

export async function importArchive(context: ToolContext, transfer: string, file: string): Promise<void> {
  const keptOnlyIfWhole = `${opening(transfer)}; trap 'rm -f "$archive"' EXIT`;
  for await (const input of createReadStream(file, { highWaterMark: limits.archiveChunkBytes }))
    await runChecked(context, `${keptOnlyIfWhole}; cat >>"$archive"; trap - EXIT`, {
      ...options,
      input: input as Buffer,
    });
  const unpack = `[[ -s $archive ]] || fail "The archive is empty."; tar -xf "$archive" --no-same-owner`;
  await runChecked(context, `${keptOnlyIfWhole}; ${unpack}`, options);
}

/** `file` lists paths of the workspace, each ending in a NUL. A folder that is not empty by its turn stays. */
export async function removePaths(context: ToolContext, file: string): Promise<void> {
  const input = await readFile(file);
  if (input.length > 0)
    await runChecked(context, "xargs -0 rm -df -- 2>/dev/null || (($? == 123))", { ...options, input });
}

/** Chunk 0 packs the workspace. After the last chunk it returns null. */
export async function exportChunk(context: ToolContext, transfer: string, chunk: number): Promise<string | null> {
  const size = limits.archiveChunkBytes;
  // What the agent has made unreadable is left out. tar's status 1 means that a file changed while it was read.
  const pack = `(ulimit -f ${limits.archiveBytesMax / 1024}; tar -cf "$archive" --ignore-failed-read . || (($? == 1))) ||
    { rm -f "$archive"; fail "The workspace could not be packed into ${limits.archiveBytesMax} bytes."; }`;
  const script = `${opening(transfer)}
    ${chunk === 0 ? pack : ""}
    if (($(stat -c %s "$archive") > ${chunk * size})); then dd if="$archive" bs=${size} skip=${chunk} count=1 iflag=fullblock status=none
    else rm "$archive"; fi`;
  const output = await runChecked(context, script, { ...options, stdoutBytesMax: size });
  return output.total > 0 ? output.bytes().toString("base64") : null;
}

import { posix } from "node:path";
import { limits } from "../../protocol/limits.ts";
import type { Mark } from "../../protocol/trust.ts";
import { type MountClient, sessionMount } from "../../sandboxes/mounts.ts";
import { pagesOf, transcriptPage } from "../../session/context/pages.ts";
import type { Transcribed } from "../../store/sessions/transcripts.ts";

export interface Paging {
  readonly through: number;
  /** The transcript from a position up to `through`. */
  readonly read: (from: number) => AsyncIterable<Transcribed>;
  /** Where in the sandbox. */
  readonly folder: string;
  readonly marks: readonly Mark[];
}

/** Brings a folder of a log's pages up to a position. Pages already there are not sent again. */
export async function deliverPages(mounts: MountClient, { through, read, folder, marks }: Paging): Promise<void> {
  const from = through > 0 ? mounts.versionOf(folder) + 1 : 1;
  if (from > through) return;
  const file = (path: string, content: Buffer) => ({
    path: posix.join(posix.relative(sessionMount, folder), path),
    content,
  });

  async function* files() {
    let first = from;
    let transcript = "";
    for await (const { entry, text } of read(from)) {
      for (const { path, content, encoding } of pagesOf(entry)) yield file(path, Buffer.from(content, encoding));
      transcript += text;
      if (transcript.length > limits.transcriptPageChars) {
        yield file(transcriptPage(first), Buffer.from(transcript));
        [first, transcript] = [entry.seq + 1, ""];
      }
    }
    if (transcript) yield file(transcriptPage(first), Buffer.from(transcript));
  }
  await mounts.deliver({ mount: sessionMount, source: folder, version: through, files: files(), marks });
}

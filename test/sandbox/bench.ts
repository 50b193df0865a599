import * as fs from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { segmentFolder, TreeReader } from "../../src/blobs/trees/reader.ts";
import { tarOf } from "../../src/blobs/trees/tar.ts";
import { Checkpoints } from "../../src/hand/checkpoints/checkpoints.ts";
import { unpack } from "../../src/hand/checkpoints/unpack.ts";
import { scratchFolder } from "../support/processes.ts";

/** A folder, the hand's side of its checkpoints, and a blob store. */
export function bench(options = {}) {
  const scratch = scratchFolder();
  fs.chmodSync(scratch, 0o755);
  const [files, blobs] = [join(scratch, "files"), folderBlobs(join(scratch, "blobs"))];
  fs.mkdirSync(files);
  const checkpoints = new Checkpoints(files, join(scratch, "spool"), { exclude: [], compacts: false, ...options });
  const segments = [];
  return {
    files,
    checkpoints,
    segments,
    store: async (ids) => {
      for (let stored; ; ) {
        const reply = await checkpoints.next({ ids, stored });
        if (!reply.segment) return reply.captured;
        const content = Buffer.from(reply.segment.data, "base64");
        stored = await blobs.put(segmentFolder("t", reply.segment.digest), content);
        segments.push({ ...reply.segment, data: undefined, size: content.length });
      }
    },
    restore: async (head) => {
      const reader = new TreeReader(blobs, "t");
      const folder = fs.mkdtempSync(join(scratch, "restored-"));
      fs.chmodSync(folder, 0o755);
      await writeFile(join(folder, "tar"), tarOf((await reader.read(head)).tree, reader, { sparse: true }));
      await unpack(join(folder, "tar"), join(folder, "files"));
      return join(folder, "files");
    },
  };
}

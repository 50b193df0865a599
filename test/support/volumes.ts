import { randomUUID } from "node:crypto";
import { expect } from "vitest";
import { perform } from "./drivers.ts";
import { descendantsOf } from "./processes.ts";
import { type Rig, type TestSession, unfenced } from "./rig.ts";
import { s3 } from "./s3.ts";

export const volumeEnv = { VOLUME_KEY: s3.env.AWS_ACCESS_KEY_ID, VOLUME_SECRET: s3.env.AWS_SECRET_ACCESS_KEY };

export const volumeAt = (prefix: string, more = {}) => ({
  url: `s3://${s3.bucket}/${prefix}`,
  endpoint: s3.endpoint,
  access_key_id_env: "VOLUME_KEY",
  secret_access_key_env: "VOLUME_SECRET",
  ...more,
});

export const usualVolumes = {
  data: volumeAt("data", { description: "Shared data" }),
  own: volumeAt("own/{tenant}", { access: "read_write" }),
};

/** A folder of the default tenant's own volume, to be mounted at /mnt/own. */
export function ownFolder(name = "own") {
  const folder = randomUUID();
  const prefix = `own/default/${folder}`;
  return {
    mount: { name, folder, mount_path: "/mnt/own", access: "read_write" },
    put: (path: string, body: string | Buffer<ArrayBuffer>) => s3.put(`${prefix}/${path}`, body),
    stored: () => s3.filesIn(prefix),
    /** The processes that show it. */
    processes: (of: Rig) => descendantsOf(of.server.handPid).filter(({ command }) => command.includes(folder)),
  };
}

/** Two mounts, and what must hold of a session that has them, however they are shown. */
export async function twoVolumes() {
  const [own, folder] = [ownFolder(), randomUUID()];
  for (const [key, body] of Object.entries({ "a/one.txt": "one\n", "a2/other.txt": "other\n", "top.txt": "top\n" }))
    await s3.put(`data/${folder}/${key}`, body);
  await Promise.all([own.put("old.txt", "old\n"), own.put("doomed.txt", "x"), own.put("edited.txt", "a b\n")]);

  async function expectShown(rig: Rig, session: TestSession): Promise<void> {
    const run = async (...calls: Parameters<typeof perform>[1][]) => (await perform(session, ...calls)).map(unfenced);
    const [seen, refused] = await run(
      "find /mnt/volumes /mnt/own -type f | sort; cat /mnt/volumes/data/one.txt",
      "echo no >/mnt/volumes/data/new.txt",
    );
    expect(seen).toBe("/mnt/own/doomed.txt\n/mnt/own/edited.txt\n/mnt/own/old.txt\n/mnt/volumes/data/one.txt\none\n");
    expect(refused).toContain("Read-only file system");
    expect(session.requests[0]?.system).toContain("- /mnt/volumes/data (read-only)\n- /mnt/own (writable)");

    const changing = "cd /mnt/own; mkdir d; echo new >d/new.txt; echo more >>old.txt; mv old.txt moved.txt";
    expect(await run(`(${changing}; rm doomed.txt); echo ok`)).toEqual(["ok\n"]);
    expect(await own.stored()).toEqual({ "d/new.txt": "new\n", "moved.txt": "old\nmore\n", "edited.txt": "a b\n" });
    const results = await run(
      { name: "write", input: { file_path: "/mnt/own/d/new.txt", content: "written" } },
      { name: "edit", input: { file_path: "/mnt/own/edited.txt", old_string: "b", new_string: "c" } },
      { name: "read", input: { file_path: "/mnt/own/edited.txt" } },
    );
    expect(results.join()).not.toMatch(/stored|failed/);
    expect(results[2]).toBe("a c\n");
    expect(await own.stored()).toEqual({ "d/new.txt": "written", "moved.txt": "old\nmore\n", "edited.txt": "a c\n" });

    const secret = volumeEnv.VOLUME_SECRET;
    // Backwards, or the server would scrub what this looks for.
    const [inside = ""] = await run("cat /proc/[0-9]*/environ /proc/mounts | tr '\\0' ' ' | rev");
    expect(inside).toContain("=HTAP");
    expect(inside).not.toContain(secret.split("").toReversed().join(""));
    expect(descendantsOf(rig.server.handPid).filter(({ command }) => command.includes(secret))).toEqual([]);
  }

  return { own, mounts: [{ name: "data", folder: `${folder}/a` }, own.mount], expectShown };
}

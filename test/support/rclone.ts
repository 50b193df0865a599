import { copyFileSync, linkSync, mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { installProgram } from "../../src/host/install.ts";
import { condaDir } from "../../src/host/programs.ts";

export const installRclone = () => installProgram({ program: "rclone", conda: "rclone" }, process.env, console.log);

/** Puts rclone where `drover setup --volumes` would have, for a user with this home. */
export async function provideRclone(home: string): Promise<void> {
  await installProgram({ program: "fusermount3", apt: "fuse3" }, process.env, console.log);
  const [installed, folder] = [realpathSync(await installRclone()), join(condaDir({ HOME: home }), "rclone", "bin")];
  mkdirSync(folder, { recursive: true });
  try {
    linkSync(installed, join(folder, "rclone"));
  } catch {
    copyFileSync(installed, join(folder, "rclone"));
  }
}

import { chmodSync } from "node:fs";
import { join } from "node:path";
import { removeTree } from "../../src/hand/cell.ts";
import { installProgram } from "../../src/host/install.ts";
import { cacheDir } from "../../src/host/programs.ts";
import { scratchFolder } from "./processes.ts";

export default async function setup() {
  await installProgram({ program: "bwrap", apt: "bubblewrap", conda: "bubblewrap" }, process.env, console.log);
  for (const program of ["socat", "curl"]) await installProgram({ program, apt: program }, process.env, console.log);
  const scratch = scratchFolder();
  // Some tests run programs as another user.
  chmodSync(scratch, 0o711);
  process.env.DROVER_TEST_TMP = scratch;
  // Not in the scratch folder: a hand that exits late would write there while it is being removed.
  process.env.NODE_COMPILE_CACHE = join(cacheDir(process.env), "compiled");
  return () => removeTree(scratch);
}

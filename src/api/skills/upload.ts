import type { FormFile } from "../../protocol/files.ts";
import type { Call } from "../route.ts";
import { requireAllowed } from "./screen.ts";

/** Checks and scans an upload, and packs it as one zip. */
export async function checkUpload({ interceptors, tenant, gate }: Call<string, unknown, unknown>, upload: FormFile[]) {
  const { zip, files, ...about } = await (await import("./bundle.ts")).bundleOf(upload);
  const screened = await interceptors.screenSkill({ session: { tenant } }, { name: about.name, files });
  const { findings } = requireAllowed(gate.clean(screened), "files");
  return { ...gate.clean(about), findings, size_bytes: zip.length, zip };
}

import { resolve } from "node:path";
import type { ParseArgsOptionsConfig } from "node:util";
import type { Report } from "../protocol/output.ts";
import { type Hand, openHand } from "./hand.ts";
import { closeInheritedDescriptors } from "./machine.ts";

/** What the process of a local hand and that of a joined one have in common. */

export const handFlags = {
  sandboxes: { type: "string", default: "sandboxes" },
  bubblewrap: { type: "string", default: "bwrap" },
  cache: { type: "string", default: "cache" },
  hide: { type: "string", multiple: true, default: [] as string[] },
  module: { type: "string", multiple: true, default: [] as string[] },
} as const satisfies ParseArgsOptionsConfig;

type Flags = Record<"sandboxes" | "bubblewrap" | "cache", string> & Record<"hide" | "module", string[]>;

/** Opens the hand whose folder is the working directory. */
export function openHandHere(flags: Flags, report: Report): Promise<Hand> {
  closeInheritedDescriptors();
  // Under root the sandbox's user must be able to read its scripts. The data folder's own mode keeps others out.
  process.umask(0o022);
  // An operator's module may drop a promise, and that is no reason to end every sandbox.
  process.on("unhandledRejection", report);
  return openHand({
    journal: "journal.sqlite",
    sandboxes: resolve(flags.sandboxes),
    bubblewrap: flags.bubblewrap,
    cache: resolve(flags.cache),
    secretFolders: flags.hide,
    modules: flags.module,
  });
}

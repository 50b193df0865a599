import { rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { handSocketName } from "../protocol/hand.ts";
import { openHand } from "./hand.ts";
import { serveHand } from "./listen.ts";
import { closeInheritedDescriptors } from "./machine.ts";

/** The local hand's process. The server starts it in the hand's folder, with an empty environment. */

const { values } = parseArgs({
  options: {
    sandboxes: { type: "string", default: "sandboxes" },
    bubblewrap: { type: "string", default: "bwrap" },
    cache: { type: "string", default: "cache" },
    hide: { type: "string", multiple: true, default: [] },
    module: { type: "string", multiple: true, default: [] },
  },
});

closeInheritedDescriptors();
// Under root the sandbox's user must be able to read its scripts. The data folder's own mode keeps others out.
process.umask(0o022);
const hand = await openHand({
  journal: "journal.sqlite",
  sandboxes: resolve(values.sandboxes),
  bubblewrap: values.bubblewrap,
  cache: resolve(values.cache),
  secretFolders: values.hide,
  modules: values.module,
});
// As when the machine shuts down. The guests end with this process.
process.on("SIGTERM", () => {
  hand.leaveInOrder();
  process.exit(143);
});
// An operator's module may drop a promise, and that is no reason to end every sandbox.
process.on("unhandledRejection", console.error);
// Holding the journal's lock proves that whoever left this socket is dead.
rmSync(handSocketName, { force: true });
writeFileSync("hand.pid", `${process.pid}\n`);
await serveHand(hand, handSocketName);
rmSync("hand.pid", { force: true });
await hand.close();
// An operator's module may hold something open.
process.exit();

import { rmSync, writeFileSync } from "node:fs";
import { flushCompileCache } from "node:module";
import { parseArgs } from "node:util";
import { handSocketName } from "../protocol/hand.ts";
import { serveHand } from "./listen.ts";
import { handFlags, openHandHere } from "./process.ts";

/** The local hand's process. The server starts it in the hand's folder, with an empty environment. */

const hand = await openHandHere(parseArgs({ options: handFlags }).values, console.error);
// As when the machine shuts down. The guests end with this process.
process.on("SIGTERM", () => {
  hand.leaveInOrder();
  process.exit(143);
});
// Holding the journal's lock proves that whoever left this socket is dead.
rmSync(handSocketName, { force: true });
writeFileSync("hand.pid", `${process.pid}\n`);
flushCompileCache();
await serveHand(hand, handSocketName);
rmSync("hand.pid", { force: true });
await hand.close();
// An operator's module may hold something open.
process.exit();

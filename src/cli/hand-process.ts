import { rmSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { Identity } from "../hand/joining/identity.ts";
import { Membership } from "../hand/joining/membership.ts";
import { handFlags, openHandHere } from "../hand/process.ts";
import { tryLock } from "../host/lock.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { exitCodes } from "./command.ts";
import type { Orders } from "./hand.ts";
import { type Output, withOutput } from "./output.ts";
import { note, stopSignal } from "./terminal.ts";

/** A joined hand's process. `drover hand` turns into it, in the hand's folder. */

const { values } = parseArgs({ options: { ...handFlags, orders: { type: "string", default: "" } } });
const { terms, launcher, ...outputOptions } = JSON.parse(values.orders) as Orders;
const token = process.env.DROVER_HAND_TOKEN ?? "";
delete process.env.DROVER_HAND_TOKEN;
process.title = "drover hand";

// A launcher cannot pass SIGKILL on.
if (launcher)
  setInterval(() => process.ppid === launcher || process.kill(process.pid, "SIGKILL"), limits.launcherLookMs).unref();

async function run({ say, announce }: Output): Promise<number> {
  const stop = stopSignal();
  using lock = tryLock("hand.lock");
  if (!lock) throw new OperatorError(`Another hand has just begun to use ${process.cwd()}.`);
  await using started = new AsyncDisposableStack();
  writeFileSync("hand.pid", `${process.pid}\n`);
  started.defer(() => rmSync("hand.pid", { force: true }));
  const hand = await openHandHere(values, (error) => say(messageOf(error), { level: "error" })).catch(
    (error: unknown) => Promise.reject(new OperatorError(`The hand did not start: ${messageOf(error)}`)),
  );
  started.defer(() => hand.close());

  const membership = new Membership(terms, { hand, identity: await Identity.open("."), token, say });
  if (!(await membership.join(stop))) return exitCodes.done;
  const { journal: id } = hand.info();
  announce(`joined as ${id}`, { node: id });
  await membership.stay(stop);
  await membership.leave();
  return exitCodes.done;
}

const code = await withOutput(outputOptions, run).catch((error: unknown) => {
  if (!(error instanceof OperatorError)) throw error;
  note(error.message);
  return exitCodes.failed;
});
// Servers' connections are still open, and an operator's module may hold something too.
process.exit(code);

import { randomUUID } from "node:crypto";
import { createWriteStream, existsSync, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { causeOf, OperatorError } from "../../protocol/errors.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { filled, id, inTenant, type Options } from "../options.ts";
import { note, print, stopSignal } from "../terminal.ts";

export default inTenant(
  command("export", {
    summary: "write a session to one file, for another installation to import",
    details: "Credentials are left out.",
    examples: ["export SESSION", "drover export SESSION - | drover import - --data /srv/other"],
  }),
)
  .argument("<session>", "a session's id", id)
  .argument("[destination]", "a new file, a folder to put it in, or - for standard output", filled, ".")
  .action(action(exportSession));

async function exportSession(session: string, destination: string, options: Options): Promise<void> {
  const path = destination === "-" ? undefined : pathOf(destination, session);
  if (!path && process.stdout.isTTY) throw new OperatorError("A bundle is not for a terminal. Name a file.");
  await using client = connect({ ...options, waitsOnSessions: true });
  const { body } = await client.fetch("GET", "/drover/v1/sessions/:session/export", { params: { session } });
  const brokeOff = (error: unknown) => Promise.reject(new OperatorError(`The export broke off: ${causeOf(error)}.`));
  if (!path) return pipeline(body ?? [], process.stdout, { end: false }).catch(brokeOff);
  const draft = join(dirname(path), `.${randomUUID()}.part`);
  try {
    const file = createWriteStream(draft, { mode: 0o600, flush: true });
    await pipeline(body ?? [], file, { signal: stopSignal() }).catch(brokeOff);
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
  note(`Exported ${(statSync(path).size / 2 ** 20).toFixed(1)} MiB. The session is still here, too.`);
  print(path);
}

function pathOf(given: string, session: string): string {
  const isFolder = given.endsWith("/") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const path = resolve(isFolder ? join(given, `${session}.tar`) : given);
  if (existsSync(path)) throw new OperatorError(`${path} exists, and an export replaces no file.`);
  if (!existsSync(`${dirname(path)}/`)) throw new OperatorError(`The folder ${dirname(path)} does not exist.`);
  return path;
}

import { label, oneLine } from "../../host/escape.ts";
import { createOutbound } from "../../net/fetch.ts";
import { OperatorError } from "../../protocol/errors.ts";
import { exitCodes } from "../command.ts";
import { connect } from "../connect.ts";
import type { Options } from "../options.ts";
import { note, print, printJson } from "../terminal.ts";
import { copyAll, kindsThatStay } from "./copy.ts";
import type { Copied } from "./copying.ts";
import { Source, sourceKeyVariable } from "./source.ts";

/** `drover import --from-api`. It fails if anything was left behind whole, though all else has come. */
export async function importFromApi(url: string, options: Options & { model?: string; dryRun?: boolean }) {
  const key = process.env[sourceKeyVariable]?.trim();
  if (!key) throw new OperatorError(`Set ${sourceKeyVariable} to a key of the server at ${url}.`);
  const dry_run = options.dryRun ?? false;
  await using client = connect(options);
  await client.get("/drover/v1/caller");
  await using started = new AsyncDisposableStack();
  const outbound = started.adopt(createOutbound(process.env), (each) => each.close());
  const source = new Source(url, key, outbound.fetch);

  const data: Copied[] = [];
  await copyAll({ source, client, dry_run, model: options.model }, (copied) => {
    data.push(copied);
    if (!options.json) show(copied, dry_run);
  });
  const not_copied = await kindsThatStay(source);
  if (options.json) printJson({ dry_run, data, not_copied });
  else for (const { type, reason } of not_copied) print(`${type}: never copied (${reason})`);
  if (dry_run) note("This was a dry run: nothing has changed.");
  return data.some(({ outcome }) => outcome === "left_behind") ? exitCodes.failed : exitCodes.done;
}

function show({ type, id, name, outcome, left_out }: Copied, isDry: boolean): void {
  const words = {
    added: isDry ? "would be added" : "added",
    extended: isDry ? "would be extended" : "extended",
    unchanged: "unchanged",
    differs: "differs here, and is left as it is",
    left_behind: `cannot come along: ${oneLine(left_out.join())}`,
  };
  const kind = type.replace("_", " ");
  const what = id === null && name === null ? `${kind}s` : `${kind} ${label(name ?? "")} (${label(id ?? "")})`;
  print(`${what}: ${words[outcome]}`, outcome === "left_behind" ? "red" : undefined);
  if (outcome !== "left_behind") for (const part of left_out) print(`  without ${oneLine(part)}`, "yellow");
}

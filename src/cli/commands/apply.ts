import { structuredPatch } from "diff";
import { stringify } from "yaml";
import { DroverError } from "../../client/errors.ts";
import { label, revealed } from "../../host/escape.ts";
import { type Applied, declaredPart } from "../../protocol/apply.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { located, readDeclarations } from "../declarations.ts";
import { inTenant, type Options } from "../options.ts";
import { note, print, printJson, printPatch } from "../terminal.ts";

export default inTenant(
  command("apply", {
    summary: "make agents and environments what their YAML or JSON files say",
    details:
      "Each is found by its name. A field that a file leaves out gets its default. If anything is wrong, nothing changes.",
    examples: ["apply -f reviewer.yaml", "apply -f agents/ --dry-run", "cat reviewer.json | drover apply -f -"],
  }),
)
  .requiredOption("-f, --file <path...>", "a file, a folder of .yaml, .yml and .json files, or - for standard input")
  .option("--dry-run", "check everything and show the differences, but change nothing")
  .option("--json", "print each one's outcome, before and after, as a JSON array")
  .action(action(apply));

async function apply(options: Options & { file: string[]; dryRun?: boolean }): Promise<void> {
  const declarations = await readDeclarations(options.file);
  await using client = connect(options);
  const body = { resources: declarations.map(({ resource }) => resource), dry_run: options.dryRun };
  const { data } = await client.post("/drover/v1/apply", { body }).catch((error: unknown) => {
    throw (error instanceof DroverError && located(error.message, declarations)) || error;
  });
  if (options.json) return printJson(data);
  for (const applied of data) {
    print(headingOf(applied, options), applied.outcome === "unchanged" ? "dim" : "bold");
    if (options.dryRun) printPatch(patchOf(applied));
  }
  if (options.dryRun) note("This was a dry run: nothing has changed.");
}

function headingOf({ outcome, after }: Applied, { dryRun }: { dryRun?: boolean }): string {
  const what = `${after.type} ${label(after.name)}: ${dryRun && outcome !== "unchanged" ? "would be " : ""}${outcome}`;
  if (dryRun && outcome === "created") return what;
  return `${what} (${after.id}${after.type === "agent" ? `, version ${after.version}` : ""})`;
}

function patchOf({ before, after }: Applied): string[] {
  const [from = "", to = ""] = [before, after].map((side) =>
    side ? revealed(stringify(declaredPart(side), { lineWidth: 0, sortMapEntries: true })) : "",
  );
  const { hunks } = structuredPatch("", "", from, to, "", "", { context: 3 });
  return hunks.flatMap(({ lines }, index) => (index > 0 ? ["@@", ...lines] : lines));
}

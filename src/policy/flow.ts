import type { JsonObject } from "../protocol/json.ts";
import type { Provenance } from "../protocol/provenance.ts";
import { matchesAny } from "../protocol/text.ts";
import type { CallSite } from "../protocol/workflows.ts";
import { contentArguments, deedOfTool } from "../session/guarded/tools.ts";
import type { Tool } from "../session/tools/tool.ts";

/** The policy of a guarded agent. It judges a call by where each argument came from, and not by all that has been read. */

export type Flow = Pick<CallSite, "control" | "arguments">;

/** Why a person must approve the call, if untrusted content steers it. */
export function steeringProblem(tool: Tool, flow: Flow): string | undefined {
  const deed = deedOfTool(tool);
  if (!deed) return undefined;
  const content = contentArguments(tool);
  const [what, provenance] =
    partsOf(flow, (name) => !content.includes(name)).find(([, { marks }]) => marks.length > 0) ?? [];
  return (
    provenance && `this call ${deed}, and ${what} depends on untrusted content from ${provenance.marks.join(", ")}`
  );
}

/** Why a person must approve the call, if it gives a value to someone who may not read it. */
export function readersProblem(tool: Tool, flow: Flow, input: JsonObject): string | undefined {
  const deed = deedOfTool(tool);
  if (!deed) return undefined;
  const recipients = (tool.rules.recipient_arguments ?? []).flatMap((name) => recipientsIn(input[name]));
  const mayRead = (readers: readonly string[]) =>
    recipients.length > 0 && recipients.every((each) => typeof each === "string" && matchesAny(readers, each));
  const [what, provenance] = partsOf(flow).find(([, { readers }]) => readers && !mayRead(readers)) ?? [];
  const readers = provenance?.readers;
  if (!readers) return undefined;
  return `this call ${deed}, and ${what} depends on data that is only for ${readers.join(", ") || "the user"}`;
}

/** Control comes first, as every argument includes it. */
function partsOf(flow: Flow, counts: (name: string) => boolean = () => true): (readonly [string, Provenance])[] {
  const named = Object.entries(flow.arguments).filter(([name]) => counts(name));
  return [
    ["whether it is made", flow.control],
    ...named.map(([name, each]) => [`its argument ${name}`, each] as const),
  ];
}

/** One text may list several, and a pattern must not match them as one. */
function recipientsIn(value: unknown): unknown[] {
  return [value ?? []]
    .flat()
    .flatMap((each) => (typeof each === "string" ? each.split(/[\s,;]+/).filter(Boolean) : [each]));
}

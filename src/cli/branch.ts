import { styleText } from "node:util";
import type { FileDiff } from "../protocol/sandbox.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note, printable } from "./terminal.ts";

/** `drover fork`, `rewind` and `diff`. */

export async function fork(session: string, event: string | undefined, options: DataOptions): Promise<number> {
  await using client = connect(options);
  const params = { session };
  const latest = async () =>
    (await client.get("/drover/v1/sessions/:session/log", { params, query: { limit: 1, order: "desc" } })).data[0]?.id;
  const body = { event_id: event ?? (await latest()) ?? "" };
  console.log((await client.post("/drover/v1/sessions/:session/fork", { params, body })).id);
  return 0;
}

export async function rewind(session: string, event_id: string, options: DataOptions): Promise<number> {
  await using client = connect(options);
  const { id } = await client.post("/drover/v1/sessions/:session/rewind", { params: { session }, body: { event_id } });
  note(`Session ${id} and its files are back at ${event_id}.`);
  return 0;
}

export async function diff(
  session: string,
  from: string | undefined,
  to: string | undefined,
  options: DataOptions & { sandbox?: string },
): Promise<number> {
  await using client = connect(options);
  const query = { from, to, sandbox: options.sandbox };
  const { data, omitted } = await client.get("/drover/v1/sessions/:session/diff", { params: { session }, query });
  for (const file of data) {
    console.log(styleText("bold", printable(headingOf(file).replaceAll("\n", "\\n"))));
    // Into a file or a pipe it goes byte for byte, so that it can be applied.
    if (file.patch) process.stdout.write(process.stdout.isTTY ? coloured(printable(file.patch)) : file.patch);
  }
  if (omitted > 0) note(`${omitted} more paths differ.`, "yellow");
  return 0;
}

function headingOf({ status, path, before, after }: FileDiff): string {
  const describe = (side: NonNullable<FileDiff["before"]>) => {
    if (side.type === "link") return `link to ${side.target}`;
    return side.type === "file" ? `${side.mode}, ${side.size} bytes` : `${side.type} ${side.mode}`;
  };
  return `${status} ${path} (${[before, after].flatMap((side) => (side ? describe(side) : [])).join(" → ")})`;
}

function coloured(patch: string): string {
  return patch.replace(/^[+-].*/gm, (line) => styleText(line.startsWith("+") ? "green" : "red", line));
}

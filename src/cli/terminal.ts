import { styleText } from "node:util";
import { inertJson, oneLine, printable } from "../host/escape.ts";
import { causeOf, OperatorError } from "../protocol/errors.ts";

/** All that commands print goes through here. `styleText` gives colour only to a terminal, and heeds `NO_COLOR`. */

export type Style = Parameters<typeof styleText>[0];
export type Say = (line: string, style?: Style) => void;

const output = new AbortController();

/** Aborted, with the error, once stdout takes no more: its pipe is closed, or its disk is full. */
export const outputLost: AbortSignal = output.signal;

// Neither may end a server by way of its own output.
process.stdout.on("error", (error) => output.abort(error));
process.stderr.on("error", () => {});

function lineOn(stream: NodeJS.WriteStream): Say {
  return (line, style) => {
    const text = printable(line);
    stream.write(`${style ? styleText(style, text, { stream }) : text}\n`);
  };
}

/** Writes a line of the command's result. */
export const print = lineOn(process.stdout);

/** Writes a line for the person, and not for a program that reads stdout. */
export const note = lineOn(process.stderr);

export function printJson(value: unknown): void {
  process.stdout.write(`${inertJson(JSON.stringify(value, null, 2))}\n`);
}

export function printJsonLine(value: unknown): void {
  process.stdout.write(`${inertJson(JSON.stringify(value))}\n`);
}

/** By heading. A cell with nothing in it shows a dash. */
type Columns<Item> = Record<string, (item: Item) => string | number | null | undefined>;

export function printTable<Item>(
  items: readonly Item[],
  columns: Columns<Item>,
  styleOf?: (item: Item) => Style | undefined,
): void {
  const heading = Object.keys(columns);
  const body = items.map((item) => Object.values(columns).map((cell) => oneLine(`${cell(item) ?? "-"}`)));
  const widths = heading.map(({ length }, at) =>
    body.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), length),
  );
  const aligned = (row: string[] = []) =>
    row
      .map((cell, at) => cell.padEnd(widths[at] ?? 0))
      .join("  ")
      .trimEnd();
  print(aligned(heading), "bold");
  for (const [index, item] of items.entries()) print(aligned(body[index]), styleOf?.(item));
}

/** Colours the lines of a unified diff. */
export function printPatch(lines: readonly string[]): void {
  const styles: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };
  for (const line of lines) print(line, styles[line.charAt(0)]);
}

/** Prints a download as fast as stdout takes it. `what` is the subject of the complaint if it breaks off. */
export async function printDownload({ body }: Response, what: string, escaped: (text: string) => string) {
  try {
    for await (const text of body?.pipeThrough(new TextDecoderStream("utf-8", { ignoreBOM: true })) ?? []) {
      if (await new Promise((resolve) => process.stdout.write(escaped(text), resolve))) return;
    }
  } catch (error) {
    throw new OperatorError(`${what} is not complete: ${causeOf(error)}.`);
  }
}

/** Resolves at the first request to stop. Later ones are absorbed: a launcher passes on the terminal's own again. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => resolve());
  });
}

/** The same request, for work that has something to clear away. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  void stopRequested().then(() => stop.abort());
  return stop.signal;
}

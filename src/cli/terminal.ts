import { stripVTControlCharacters, styleText } from "node:util";

type Style = Parameters<typeof styleText>[0];

/** Text from models and tools stays text: nothing in it can move the cursor or command the terminal. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, "");
}

/** Writes a line for the person, and not for a program that reads stdout. */
export function note(line: string, style?: Style): void {
  const text = printable(line);
  process.stderr.write(`${style ? styleText(style, text, { stream: process.stderr }) : text}\n`);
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

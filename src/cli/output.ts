import { inertJson } from "../host/escape.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import type { Say } from "../protocol/output.ts";
import { exitCodes } from "./command.ts";
import type { OutputOptions } from "./output-options.ts";
import { note, print } from "./terminal.ts";

/** Where a server or a hand writes. */
export interface Output {
  /** JSON is collected and kept, so no key or link that signs in may go there. */
  readonly isJson: boolean;
  readonly say: Say;
  /** For the line that a script waits for. As text, it alone goes to stdout. */
  readonly announce: Say;
}

const text: Output = { isJson: false, say: (line) => note(line), announce: (line) => print(line) };

/** Runs a command with the output that was asked for. In JSON, the error that ends it is an object too. */
export async function withOutput(
  { logFormat }: OutputOptions,
  run: (output: Output) => Promise<number>,
): Promise<number> {
  if (logFormat === "text") return run(text);
  const say = await jsonLines();
  const sayFault = (error: unknown) => {
    const stack = error instanceof Error && !(error instanceof OperatorError) ? error.stack : undefined;
    say(stack ?? messageOf(error), { level: "error", ...(stack && { error: messageOf(error) }) });
  };
  process.on("uncaughtExceptionMonitor", sayFault);
  try {
    return await run({ isJson: true, say, announce: say });
  } catch (error) {
    sayFault(error);
    return exitCodes.failed;
  }
}

async function jsonLines(): Promise<Say> {
  const { pino } = await import("pino");
  const logger = pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => void process.stdout.write(inertJson(line)) },
  );
  // A process is one node, so a line that does not name it is of the one that an earlier line did.
  let node: string | undefined;
  return (line, { level = "info", error, ...about } = {}) => {
    node = about.node ?? node;
    logger[level]({ node, ...about, stack: error === undefined ? undefined : line }, "%s", error ?? line);
  };
}

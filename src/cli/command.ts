import { Command } from "commander";

/** What every command is made with. */

export const exitCodes = { done: 0, failed: 1, misused: 2, unreachable: 3, interrupted: 130 } as const;

interface Help {
  /** One line, for the list of commands. */
  readonly summary: string;
  readonly details?: string;
  /** Each without the leading `drover`, unless it begins a pipeline. */
  readonly examples?: readonly string[];
}

export function command(name: string, { summary, details, examples = [] }: Help): Command {
  const sentence = `${summary.charAt(0).toUpperCase()}${summary.slice(1)}.`;
  const lines = examples.map((example) => `  ${example.includes("| drover") ? example : `drover ${example}`}`);
  return new Command(name)
    .summary(summary)
    .description(details ? `${sentence} ${details}` : sentence)
    .addHelpText("after", lines.length > 0 ? `\nExamples:\n${lines.join("\n")}` : "")
    .showHelpAfterError("Add --help to see how it is used.")
    .exitOverride();
}

/** An action that resolves to its exit code, or to nothing if all went well. */
export function action<Given extends unknown[]>(run: (...given: Given) => Promise<number> | Promise<void>) {
  return async (...given: Given): Promise<void> => {
    process.exitCode = (await run(...given)) ?? exitCodes.done;
  };
}

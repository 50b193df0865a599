import { InvalidArgumentError } from "commander";
import { describeProblem } from "../../protocol/errors.ts";
import { handAddress } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import { handLabels } from "../../protocol/sandbox.ts";
import { action, command } from "../command.ts";
import type { HandOptions } from "../hand.ts";
import { count, filled, port, repeated } from "../options.ts";
import { logFormat } from "../output-options.ts";

function address(text: string): string {
  if (!handAddress.safeParse(text).success) throw new InvalidArgumentError("It must be HOST:PORT.");
  return text;
}

function label(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError("It must be NAME=VALUE.");
  if (Object.hasOwn(earlier, name)) throw new InvalidArgumentError(`The label ${name} is given twice.`);
  const { data, error } = handLabels.safeParse({ ...earlier, [name]: value });
  if (error) throw new InvalidArgumentError(`${describeProblem(error, "labels")}.`);
  return data;
}

function capacity(text: string): number {
  if (count(text) > limits.sandboxesLiveMax)
    throw new InvalidArgumentError(`It can be ${limits.sandboxesLiveMax} at most.`);
  return count(text);
}

export default command("hand", {
  summary: "run sandboxes for a server on another machine",
  details:
    "It needs the servers' DROVER_HAND_TOKEN, and they must be able to dial it. When stopped, it first lets its commands end and its sandboxes be stored.",
  examples: [
    "hand --join http://10.0.0.5:7474",
    "hand --join https://drover.example.com --label gpu=a100 --capacity 8",
  ],
})
  .helpOption("-h, --help", "show this help")
  .option("--join <url>", "a server with the API; repeat it to name others (default: DROVER_URL)", repeated)
  .option("--host <h>", "the address to listen on (default: the one that leads to the server)", filled)
  .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7475)
  .option("--advertise <host:port>", "where servers dial it, if that is not where it listens", address)
  .option("--label <name=value>", "what environments can ask for; repeat it for more", label)
  .option("--capacity <n>", "how many sandboxes it holds (default: one for each 64 MiB of memory)", capacity)
  .option("--module <file>", "a module with tools or drivers; repeat it for more", repeated)
  .option("--data <dir>", "its folder (default: ~/.local/share/drover-hand)", filled)
  .addOption(logFormat())
  .action(action(async (options: HandOptions) => (await import("../hand.ts")).hand(options)));

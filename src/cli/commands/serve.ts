import { Option } from "commander";
import { roles } from "../../protocol/cluster.ts";
import { action, command } from "../command.ts";
import { port, withData } from "../options.ts";
import { logFormat } from "../output-options.ts";
import type { ServeOptions } from "../serve.ts";

export default withData(
  command("serve", {
    summary: "start the server",
    details:
      "It prints a link that signs in to the console. Turns under way when it stops go on at another node, or at its next start.",
    examples: ["serve", "serve --port 0 --data /srv/drover"],
  }),
)
  .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7474)
  .option("--host <h>", "the address to listen on", "127.0.0.1")
  .addOption(new Option("--role <role>", "in a cluster, serve only the API or run only brains").choices(roles))
  .addOption(logFormat())
  .action(action(async (options: ServeOptions) => (await import("../serve.ts")).serve(options)));

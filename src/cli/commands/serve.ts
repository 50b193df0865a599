import { action, command } from "../command.ts";
import { port, withData } from "../options.ts";
import { logFormat } from "../output-options.ts";
import type { ServeOptions } from "../serve.ts";

export default withData(
  command("serve", {
    summary: "start the server",
    details: "It prints a link that signs in to the console. Turns under way when it stops go on at its next start.",
    examples: ["serve", "serve --port 0 --data /srv/drover"],
  }),
)
  .option("--port <n>", "the port to listen on; 0 picks a free one", port, 7474)
  .option("--host <h>", "the address to listen on", "127.0.0.1")
  .addOption(logFormat())
  .action(action(async (options: ServeOptions) => (await import("../serve.ts")).serve(options)));

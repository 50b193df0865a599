import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import { splice } from "../../net/splice.ts";
import { messageOf, OperatorError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, port, type TenantOptions } from "../options.ts";
import { note, print, stopRequested } from "../terminal.ts";

interface ForwardOptions extends TenantOptions {
  readonly localPort?: number;
  readonly sandbox?: string;
}

export default inTenant(
  command("port-forward", {
    summary: "reach a server inside a session's sandbox, and keep that awake",
    details: "It runs until Ctrl-C.",
    examples: ["port-forward SESSION 3000", "port-forward SESSION 80 --local-port 8080"],
  }),
)
  .argument("<session>", "a session's id", id)
  .argument("<port>", "the port inside the sandbox", port)
  .option("--local-port <n>", "the port to listen on here (default: the same); 0 picks a free one", port)
  .option("--sandbox <name>", "which of the session's sandboxes (default: main)")
  .action(action(portForward));

async function portForward(session: string, inner: number, options: ForwardOptions): Promise<void> {
  const { localPort = inner, sandbox = mainSandbox } = options;
  if (inner === 0) throw new OperatorError("No server listens on port 0.");
  await using client = connect({ ...options, waitsOnSessions: true });
  const { drover } = await client.get("/v1/sessions/:session", { params: { session } });
  if (!drover.sandboxes.some(({ name }) => name === sandbox))
    throw new OperatorError(`Session ${session} has no sandbox named ${sandbox}.`);

  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (local) => {
    sockets.add(local.on("error", () => {}).on("close", () => sockets.delete(local)));
    client.upgrade(session, inner, sandbox).then(
      (remote) => (local.destroyed ? remote.destroy() : splice(local, remote)),
      (error: unknown) => {
        note(messageOf(error), "yellow");
        local.destroy();
      },
    );
  });
  await once(server.listen(localPort, "127.0.0.1"), "listening").catch((error: unknown) => {
    throw new OperatorError(
      `Cannot listen on 127.0.0.1:${localPort}: ${messageOf(error)}. Choose another with --local-port.`,
    );
  });
  const stop = stopRequested();
  const awake = keepAwake(() => client.upgrade(session, 0, sandbox));
  print(`forwarding 127.0.0.1:${(server.address() as AddressInfo).port} to port ${inner} of the sandbox`);

  await stop;
  awake.abort();
  server.close();
  for (const socket of sockets) socket.destroy();
}

/** A connection to port 0 carries nothing, and keeps the sandbox awake between a browser's requests. */
function keepAwake(open: () => Promise<Socket>): AbortController {
  const stopped = new AbortController();
  const { signal } = stopped;
  const holdOn = async () => {
    while (!signal.aborted) {
      const held = await open().catch(() => undefined);
      if (held) await once(held.resume(), "close", { signal }).catch(() => held.destroy());
      await setTimeout(limits.forwardRedialMs, undefined, { signal }).catch(() => {});
    }
  };
  void holdOn();
  return stopped;
}

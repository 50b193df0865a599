import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import { splice } from "../net/splice.ts";
import { messageOf, OperatorError } from "../protocol/errors.ts";
import { mainSandbox } from "../protocol/sandbox.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note, stopRequested } from "./terminal.ts";

interface ForwardOptions extends DataOptions {
  readonly localPort?: number;
  readonly sandbox?: string;
}

export async function portForward(session: string, port: number, options: ForwardOptions): Promise<number> {
  const { localPort = port, sandbox = mainSandbox } = options;
  if (port === 0) throw new OperatorError("No server listens on port 0.");
  await using client = connect(options);
  const { id, drover } = await client.get("/v1/sessions/:session", { params: { session } });
  if (!drover.sandboxes.some(({ name }) => name === sandbox))
    throw new OperatorError(`Session ${id} has no sandbox named ${sandbox}.`);

  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (local) => {
    sockets.add(local.on("error", () => {}).on("close", () => sockets.delete(local)));
    client.upgrade(id, port, sandbox).then(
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
  const awake = keepAwake(() => client.upgrade(id, 0, sandbox));
  console.log(`forwarding 127.0.0.1:${(server.address() as AddressInfo).port} to port ${port} of the sandbox`);

  await stop;
  awake.abort();
  server.close();
  for (const socket of sockets) socket.destroy();
  return 0;
}

/** A connection to port 0 carries nothing, and keeps the sandbox awake between a browser's requests. */
function keepAwake(open: () => Promise<Socket>): AbortController {
  const stopped = new AbortController();
  const { signal } = stopped;
  const holdOn = async () => {
    while (!signal.aborted) {
      const held = await open().catch(() => undefined);
      if (held) await once(held.resume(), "close", { signal }).catch(() => held.destroy());
      await setTimeout(1000, undefined, { signal }).catch(() => {});
    }
  };
  void holdOn();
  return stopped;
}
